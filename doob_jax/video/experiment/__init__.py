"""Training and cross-validating the video method."""
