"""Where the subject can be, from the cameras and the images' alpha."""
