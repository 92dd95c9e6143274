"""Export, training and comparison of many scenes, on this machine or on a Ray cluster."""
