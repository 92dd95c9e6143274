"""Matched features, the points that they show and the poses that they fit."""
