"""The common base of the image configs, and loading a config with its overrides."""

import ast
import difflib
import runpy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from doob_jax.errors import UserError


def base_config() -> ConfigDict:
    """Returns every key of an image experiment, locked. The values are DOOBNet's on PIOD."""
    keys = {
        "task": "image",
        "data": {
            "name": "piod",  # or bsds_ownership, folder, or the generated scenes or drawings
            "source": "",  # the raw download; built on first use
            "dir": "",  # where builds are kept; by default TFDS's folder
            "unlabelled": "",  # a folder of photos for train.teacher to label
            "scales": (1.0,),  # at which the teacher labels each image; at 2, a quarter of it
            "in_turn": False,  # whether each image gets just one of the scales
            "validation": 0.02,  # share of the training images that is held out
            "blend": placeholder(float),  # of the outputs that it trains; by default model.blend
            "consensus": False,  # train on the mean of an image's annotators, not each in turn
            "views": 0,  # distinct crops of each image; 0 for a new one every time
            "workers": -1,  # processes that make crops; -1 chooses by the hardware
            "mixture": {},  # more data sets to train on; see `add_to_mixture`
            "augment": {  # see data.augment.Augmentation
                "crop": 320,
                "flip": True,
                "quarter_turns": False,
                "zoom": (1.0, 1.0),
                "stretch": 1.0,
                "tilt": 0.0,
                "colour": 0.0,
            },
        },
        "model": {  # see models.network.Architecture; unset keys take its value, or train.init's
            "name": placeholder(str),
            "area": placeholder(int),
            "budget": placeholder(int),
            "mirror": placeholder(bool),
            "smoothing": placeholder(float),
            "encoder": placeholder(str),
            "multi_level": placeholder(bool),
            "widths": placeholder(tuple),
            "context": placeholder(str),
            "context_stride": placeholder(float),
            "context_width": placeholder(int),
            "pyramid": placeholder(str),
            "pyramid_stride": placeholder(float),
            "dropout": placeholder(float),
            "heads": placeholder(int),
            "blend": placeholder(float),
        },
        "loss": {  # see training.objective.Objective
            "boundary": "attention",
            "alpha": 0.0,
            "beta": 4.0,
            "gamma": 0.5,
            "sigma": 3.0,
            "orientation_weight": 0.5,
            "per": "image",
        },
        "optimiser": {  # see training.optimiser.Recipe
            "name": "sgd",
            "learning_rate": 3e-5,
            "momentum": 0.9,
            "weight_decay": 2e-4,
            "decay_every": 20_000,
            "encoder_rate": 1.0,
            "average": 0.0,
        },
        "train": {
            "steps": 30_000,  # updates
            "batch_size": 5,  # crops in a micro-batch, over all devices
            "accumulate": 3,  # micro-batches averaged in an update
            "seed": 0,
            "pretrained": "timm/resnet50.tv_in1k",  # the encoder's weights: a name, a file, or ""
            "init": "",  # a model to fine-tune: best, fast, a weights file or a workdir
            "teacher": "",  # a model whose predictions replace the labels
            "dtype": "auto",  # to compute in: float32, bfloat16, or by the hardware
            "precision": "float32",  # of model.safetensors: float32, float16 or int8
            "cache_gb": 20.0,  # disk for frozen features, on a CPU and with data.views
            "log_every": 20,
            "validate_every": 1000,
            "checkpoint_every": 1000,  # and, on one host, every five minutes
        },
        "eval": {
            "test": True,  # whether to end by scoring the test split
            "limit": 0,  # images to score, in validation and in testing; 0 for all
        },
        "cluster": {  # for several hosts
            "coordinator": "",  # HOST:PORT of rank 0, or "auto" under Slurm, MPI or on a TPU pod
            "size": 1,
            "rank": 0,
        },
    }
    return ConfigDict(keys).lock()


def add_to_mixture(config: ConfigDict, key: str, **values: Any) -> None:
    """Adds a data set to train on, whose keys are then `data.mixture.<key>.*`."""
    keys = {
        "name": "folder",  # these six are as in `data`
        "source": "",
        "scales": (1.0,),
        "in_turn": False,
        "blend": placeholder(float),
        "views": 0,
        "weight": 1.0,  # crops from it, for each one from the main data set
        "taught": False,  # whether train.teacher's labels replace its own
    }
    ingredient = ConfigDict(keys).lock()
    ingredient.update(values)
    with config.data.mixture.unlocked():
        config.data.mixture[key] = ingredient


def named_configs() -> dict[str, Path]:
    """Returns the configs that ship: beside the package in a clone, and inside it in a wheel."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load_config(name_or_path: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """Returns a shipped config by its name, or a file's, with `--config.KEY=VALUE` applied."""
    shipped = named_configs()
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise UserError(f"{path}: no such config; give a file or one of {', '.join(shipped)}")
    get_config = runpy.run_path(str(path)).get("get_config") if path.suffix == ".py" else None
    if get_config is None:
        raise UserError(f"{path}: a config is a Python file that defines get_config()")
    config = get_config()
    for key, text in _pairs(overrides):
        _override(config, key, text)
    return config


def flatten(config: ConfigDict) -> dict[str, Any]:
    """Returns every value under its dotted key."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def _pairs(overrides: Sequence[str]) -> Iterator[tuple[str, str]]:
    words = iter(overrides)
    for word in words:
        key, equals, text = word.partition("=")
        value = text if equals else next(words, None)
        if not key.startswith("--config.") or value is None:
            raise UserError(f"cannot read {word!r}; overrides are written --config.KEY=VALUE")
        yield key.removeprefix("--config."), value


def _override(config: ConfigDict, key: str, text: str) -> None:
    if key not in (known := flatten(config)):
        close = difflib.get_close_matches(key, known, 1)
        raise UserError(f"the config has no key {key}" + (f"; try {close[0]}" if close else ""))
    *parents, name = key.split(".")
    for parent in parents:
        config = config[parent]
    kind = config.get_type(name)
    try:
        config[name] = text if kind is str else ast.literal_eval(text.capitalize())
    except (SyntaxError, TypeError, ValueError):
        raise UserError(f"{key} takes a value of type {kind.__name__}, not {text!r}") from None
