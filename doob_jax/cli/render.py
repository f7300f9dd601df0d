"""`doob render`: makes a data set of random 3-D scenes with exact labels."""

import argparse
import importlib.util
from pathlib import Path

from doob_jax.cli import batch
from doob_jax.errors import UserError

_MOST_PIXELS = 10_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--scenes", type=batch.count, default=100, help="how many (default: 100)")
    parser.add_argument("--frames", type=batch.count, default=1, help="more than 1 makes clips")
    parser.add_argument(
        "--seed", type=batch.count, default=1, help="each gives other scenes (default: 1)"
    )
    parser.add_argument(
        "--textures",
        nargs="+",
        type=Path,
        default=[],
        metavar="DIR",
        help="photos to put on surfaces, found in subfolders too (default: drawn patterns alone)",
    )
    parser.add_argument(
        "--size",
        nargs=2,
        type=batch.count,
        metavar=("HEIGHT", "WIDTH"),
        help="of every scene (default: several, from 0.15 to 0.8 megapixels)",
    )
    batch.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    if not importlib.util.find_spec("mitsuba"):
        raise UserError('rendering needs the render extra: in a clone, pip install ".[render]"')
    if args.size and not (min(args.size) >= 16 and args.size[0] * args.size[1] <= _MOST_PIXELS):
        raise UserError(f"--size takes sides from 16, and up to {_MOST_PIXELS:,} pixels")
    from doob_jax.data.photos import find_photos
    from doob_jax.datasets.rendered.files import Recipe, write_scene
    from doob_jax.outputs import OutputFolder

    photos = list(find_photos(args.textures, recursive=True)) if args.textures else []
    recipe = Recipe(args.seed, photos, args.frames, args.size and tuple(args.size))
    with OutputFolder(args.out, inputs=photos, overwrite=args.overwrite) as out:
        failures = batch.for_each(
            range(args.scenes),
            lambda index: write_scene(out, recipe, index),
            "Rendering",
            threads=2,
        )
    batch.finish(args.scenes, failures, "Rendered", args.out, "scene")
