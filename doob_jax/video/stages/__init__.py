"""What `doob video` runs."""
