"""File formats, and labels from masks and depth."""
