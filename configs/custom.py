"""Fine-tunes a shipped model on a folder of your own images and labels.

doob train --config custom --config.data.source=DIR [--config.train.init=best]
"""

from ml_collections import ConfigDict

from doob_jax.training.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.data.update(name="folder", validation=0.1)
    config.data.augment.update(zoom=(0.75, 1.4), stretch=1.2, tilt=10.0, colour=0.4)
    config.loss.update(alpha=0.9, beta=2.0, orientation_weight=0.5, per="boundary_pixel")
    config.optimiser.update(name="adamw", learning_rate=3e-4, weight_decay=0.05, average=0.99)
    config.train.update(init="fast", pretrained="", steps=500, batch_size=4, accumulate=1)
    config.train.validate_every = 100
    return config
