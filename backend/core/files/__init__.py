"""Writing files and folders without harming what is there."""
