"""Cameras for a folder of photos that has none."""
