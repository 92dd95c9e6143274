"""A sparse two-level grid with a neural decoder."""
