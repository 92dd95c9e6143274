"""NeRF as Mildenhall et al. published it in 2020, in plain PyTorch: the readable reference."""
