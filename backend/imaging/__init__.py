"""Image files, colour, metrics and pictures."""
