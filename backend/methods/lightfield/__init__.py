"""The two-plane light field of a planar rig."""
