"""`doob video`: finds temporally consistent occlusion boundaries in a video."""

import argparse
from fractions import Fraction
from pathlib import Path

from doob_jax.cli import batch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "video", type=Path, metavar="VIDEO_OR_FRAME_DIR", help="a video file, or a folder of frames"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for overlay.mp4 and boundaries/"
    )
    parser.add_argument(
        "--model",
        metavar="PATH",
        help="a video model's file or workdir (default: the one that ships)",
    )
    parser.add_argument(
        "--fps",
        type=frame_rate,
        help="the overlay's frame rate (default: the video's, or 25 for a folder)",
    )
    batch.add_overwrite(parser)


def frame_rate(text: str) -> Fraction:
    """Reads a rate such as 25, 29.97 or 30000/1001."""
    try:
        if 0.01 <= (rate := Fraction(text)) <= 1000:
            return rate
    except (ValueError, ZeroDivisionError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0.01 to 1000")


def run(args: argparse.Namespace) -> None:
    from doob_jax.compilation import enable_compilation_cache
    from doob_jax.video.stages.export import MAPS, OVERLAY, export
    from doob_jax.video.stages.model import load_model

    enable_compilation_cache()
    count = export(args.video, args.out, load_model(args.model), args.fps, args.overwrite)
    print(f"Wrote {args.out / OVERLAY} and {count} maps in {args.out / MAPS}")
