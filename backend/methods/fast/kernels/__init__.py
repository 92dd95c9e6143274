"""The fast method's kernels."""
