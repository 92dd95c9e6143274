"""The backend's own virtual environment, which Set Up makes with the standard library and pip."""
