"""The train step, optimiser, checkpoints and loop."""
