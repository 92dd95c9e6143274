"""`scene.nerflab`, and what choosing from its lists does."""
