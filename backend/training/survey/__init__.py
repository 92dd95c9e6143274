"""What the training views show: the meaning of masks and backgrounds, and what cannot be right."""
