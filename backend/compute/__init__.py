"""Kernels written once for CPU threads and CUDA: their types, their cameras and their launch."""
