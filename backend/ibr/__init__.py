"""Views made from the training images themselves, with no training."""
