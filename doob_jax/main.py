"""Trains and evaluates: `python -m doob_jax.main --config FILE`, which is `doob train`."""

import sys
from collections.abc import Sequence
from pathlib import Path


def run(config_name: str, workdir: Path | None = None, overrides: Sequence[str] = ()) -> None:
    """Runs the experiment of a shipped config or a config file, by default in runs/<its name>."""
    from doob_jax.compilation import enable_compilation_cache
    from doob_jax.training.config import load_config

    config = load_config(config_name, overrides)
    workdir = workdir or Path("runs") / Path(config_name).stem
    enable_compilation_cache()
    if config.task == "motion":
        from doob_jax.video.experiment import motion_run

        motion_run.run(config, workdir)
    elif config.task == "video":
        from doob_jax.video.experiment.run import run as run_video_experiment

        run_video_experiment(config, workdir)
    else:
        from doob_jax.training.loop import train_and_evaluate

        train_and_evaluate(config, workdir)


if __name__ == "__main__":
    from doob_jax.cli import main

    main(["train", *sys.argv[1:]])
