"""A ResNet-18 with a light decoder, distilled from `best` on photos and scenes.

    doob train --config fast --config.data.source=OWNERSHIP --config.data.unlabelled=PHOTOS \
        --config.data.mixture.scenes.source=SCENES

PHOTOS is any folder of photos, and SCENES is from `doob render`.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import add_to_mixture, load_config


def get_config() -> ConfigDict:
    config = load_config("bsds_fast")
    config.data.scales = (1.0, 1.8)
    config.data.augment.update(crop=288, zoom=(0.75, 1.4))
    add_to_mixture(config, "scenes", taught=True, scales=(1.0, 1.0, 1.4), in_turn=True)
    add_to_mixture(config, "drawings", name="drawings", weight=0.05)
    config.model.budget = 600_000
    config.loss.alpha = 0.65  # a student's peaks are lower than its teacher's, and this lifts them
    config.train.update(steps=6400, validate_every=1600)
    return config
