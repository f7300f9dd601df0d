"""`doob demo`: every picture that `doob predict` can draw, of a sample photo or the user's."""

import argparse
import importlib.resources
from pathlib import Path

from doob_jax.cli import predict

_SAMPLE = "data/coffee.png"  # installed with scikit-image; by Rachel Michetti, CC0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "image", nargs="?", type=Path, metavar="IMAGE", help="a photo (default: a sample)"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("doob_demo"), metavar="DIR", help="default: doob_demo"
    )
    predict.add_model_arguments(parser, default="fast")


def run(args: argparse.Namespace) -> None:
    image = args.image or Path(str(importlib.resources.files("skimage") / _SAMPLE))
    predict.run(
        argparse.Namespace(
            **vars(args),
            inputs=[image],
            recursive=False,
            format="npz",
            pictures=[],
            contours=[],
            layers=True,
            regions=None,
        )
    )
    picture = args.out / f"{image.stem}.png" if image.is_file() else args.out
    print(f"Open {picture}: what is in front lies to the left of each arrow.")
