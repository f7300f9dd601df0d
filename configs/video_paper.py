"""The shipped model of the paper's method: street scenes and ordinary clips together.

    doob train --config video_paper --config.data.source=CAMVID --config.data.second_source=DAVIS

DAVIS marks one object a video, so the image model's other boundaries there are left unlabelled.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("video")
    config.train.doubt = 0.5
    config.eval.cross_validate = False
    return config
