"""Functions that run in another process, and how the two sides talk."""
