"""Kernels of depth warping and the lumigraph."""
