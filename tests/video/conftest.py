import pytest
from clips import colourful_is_nearer, motion_config, write_set

from doob_jax.training.config import load_config
from doob_jax.video.experiment import motion_run
from doob_jax.video.experiment import run as experiment

SMALL = [
    "--config.train.edgelets.trees=10",
    "--config.train.geometry.trees=5",
    "--config.train.refiner_steps=300",
    "--config.eval.windows=(1,3)",
]


@pytest.fixture
def small_config(tmp_path):
    """Returns a function that makes a quick config for a source folder."""

    def make(source, *overrides):
        paths = [f"--config.data.source={source}", f"--config.data.dir={tmp_path / 'builds'}"]
        return load_config("video", [*SMALL, *paths, *overrides])

    return make


@pytest.fixture(scope="session")
def video_workdir(tmp_path_factory):
    """A finished experiment on five generated videos."""
    root = tmp_path_factory.mktemp("video")
    source = write_set(root / "source", videos=5, length=6)
    paths = [f"--config.data.source={source}", f"--config.data.dir={root / 'builds'}"]
    experiment.run(load_config("video", [*SMALL, *paths]), root / "run", colourful_is_nearer)
    return root / "run"


@pytest.fixture(scope="session")
def motion_workdir(tmp_path_factory):
    """The same for the default method."""
    root = tmp_path_factory.mktemp("motion")
    config = motion_config(write_set(root / "source", videos=5, length=4), "train.steps=400")
    motion_run.run(config, root / "run", colourful_is_nearer)
    return root / "run"
