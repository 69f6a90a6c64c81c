"""The ground, from depth and footholds: the camera's calibration, height maps, collision boxes and obstacles."""
