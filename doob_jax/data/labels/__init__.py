"""Making occlusion labels from instance masks and from depth."""
