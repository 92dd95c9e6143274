"""Where the cameras are: features, bundle adjustment, verification and photogrammetry."""
