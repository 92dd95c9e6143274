"""What all parts of the add-on share: the scene's state, the backend, and the screen."""
