"""Raza et al.'s video method: cross-validates every ablation, then trains on all the data.

    doob train --config video --config.data.source=CAMVID
    doob train --config video --config.data.source=DAVIS --config.data.geometry_source=CAMVID

Expect an F1 of .65 on CamVid and .50 on DAVIS; docs/video.md has the tables.
"""

import dataclasses

from ml_collections import ConfigDict

from doob_jax.video.experiment.training import Recipe
from doob_jax.video.stages.settings import Settings


def get_config() -> ConfigDict:
    keys = {
        "task": "video",
        "data": {
            "source": "",  # labelled videos: your own, CamVid or DAVIS; built on first use
            "second_source": "",  # more of them, pooled with the first
            "geometry_source": "",  # frames with classes, for the geometric classifier alone
            "dir": "",  # where builds are kept; by default TFDS's folder
            "max_frames": 0,  # of each video; 0 for all
        },
        "model": dataclasses.asdict(Settings()),  # the keys are explained there
        "train": dataclasses.asdict(Recipe()),  # and there
        "eval": {
            "cross_validate": True,
            "windows": (1, 2, 5, 10, 15, 30),  # the lengths of temporal smoothing to compare
        },
    }
    return ConfigDict(keys).lock()
