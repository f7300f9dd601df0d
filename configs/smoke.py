"""A small network on generated scenes, with no download.

doob train --config smoke
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("custom")
    config.data.update(name="scenes", validation=0.01)
    config.data.augment.update(crop=64, zoom=(1.0, 1.0), stretch=1.0, tilt=0.0, quarter_turns=True)
    config.model.update(name="fusion", area=96 * 96, widths=(16, 32, 48))
    config.optimiser.learning_rate = 4e-3
    config.train.update(init="", steps=200, batch_size=8, validate_every=50)
    return config
