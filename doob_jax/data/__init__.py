"""File formats, label conversion, augmentation and the input pipeline."""
