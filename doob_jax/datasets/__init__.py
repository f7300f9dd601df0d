"""Data sets: their layouts and splits, augmentation, the input pipeline and generated scenes."""
