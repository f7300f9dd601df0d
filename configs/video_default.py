"""The motion method: a small network that corrects `fast` by what motion shows.

    doob train --config video_default --config.data.source=CLIPS --config.data.photos=PHOTOS \
        --config.data.second_source=CAMVID --config.data.third_source=DAVIS

CLIPS come from `doob render --frames`. docs/video.md says what each kind of data teaches.
"""

import dataclasses

from ml_collections import ConfigDict

from doob_jax.training.objective import Objective
from doob_jax.training.optimiser import Recipe
from doob_jax.video.stages.settings import MotionSettings


def get_config() -> ConfigDict:
    keys = {
        "task": "motion",
        "data": {
            "source": "",  # labelled videos: rendered, your own, CamVid or DAVIS
            "second_source": "",
            "third_source": "",
            "photos": "",  # a folder to make clips of moving cut-outs from
            "cutouts": 400,  # how many
            "weights": {"source": 4.0, "second_source": 0.5, "third_source": 1.0, "photos": 3.0},
            # The folds that are scored, and not trained on.
            "held_out": {"source": (0,), "second_source": (0,), "third_source": (0, 1)},
            "max_frames": 0,  # of each video; 0 for all
            "crop": 160,
        },
        "model": dataclasses.asdict(MotionSettings()),  # the keys are explained there
        "loss": dataclasses.asdict(Objective("balanced", alpha=0.85, per="boundary_pixel")),
        "optimiser": dataclasses.asdict(Recipe("adamw", 4e-3, weight_decay=0.05, average=0.998)),
        "train": {
            "steps": 8000,
            "batch_size": 8,
            "accumulate": 1,
            "seed": 0,
            "gap": 10,  # frames this near a held-out frame of their video are not trained on
            "log_every": 50,
            "checkpoint_every": 1000,
        },
        "eval": {"cross_validate": True},  # whether to score the held-out folds
    }
    return ConfigDict(keys).lock()
