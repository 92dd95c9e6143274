"""Views from the training images and their depth: `nearest`, `warp` and `lumigraph`."""
