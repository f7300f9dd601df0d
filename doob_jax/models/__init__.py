"""Flax modules and their pretrained encoders."""
