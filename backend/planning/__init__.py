"""Chooses the views that would teach a run most."""
