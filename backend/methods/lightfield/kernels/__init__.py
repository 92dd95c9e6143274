"""Kernels of the light field and its layered form."""
