"""`doob video`: finds temporally consistent occlusion boundaries in a video."""

import argparse
from fractions import Fraction
from pathlib import Path

from doob_jax.cli import batch, predict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "video", type=Path, metavar="VIDEO_OR_FRAME_DIR", help="a video file, or a folder of frames"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for overlay.mp4 and boundaries/"
    )
    parser.add_argument(
        "--model",
        help="paper, or a video model's file or workdir (default: paper)",
    )
    parser.add_argument(
        "--image-model",
        metavar="MODEL",
        help="best, or any other model that `doob predict` takes, in place of fast",
    )
    predict.add_threshold(parser)
    parser.add_argument(
        "--detail",
        type=batch.positive,
        metavar="MEGAPIXELS",
        help="the most that frames are analysed at (default: the model's, 0.17)",
    )
    parser.add_argument(
        "--format",
        choices=predict.FORMATS,
        help="also write each frame's arrays to predictions/, as `doob predict` does",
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
    from doob_jax.video.stages.model import load_model, with_settings

    enable_compilation_cache()
    model = with_settings(
        load_model(args.model),
        image_model=args.image_model or None,
        threshold=args.threshold,
        area=args.detail and max(round(min(args.detail, 100) * 1e6), 1),
    )
    count = export(
        args.video, args.out, model, rate=args.fps, form=args.format, overwrite=args.overwrite
    )
    print(f"Wrote {args.out / OVERLAY} and {count} maps in {args.out / MAPS}")
