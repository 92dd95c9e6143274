"""The loop that all trained methods share: images in memory, budget, validation and checkpoints."""
