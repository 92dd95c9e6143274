"""What the add-on asks of the backend, apart from the commands."""
