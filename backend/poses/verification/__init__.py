"""Whether a dataset's poses agree with its images and depth maps."""
