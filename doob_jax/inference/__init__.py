"""From an image and a weights file to boundaries and contours."""
