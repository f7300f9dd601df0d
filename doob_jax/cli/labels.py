"""`doob labels`: makes training labels from instance masks or from depth."""

import argparse
from pathlib import Path

from doob_jax.cli import batch
from doob_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="origin", required=True)
    masks = _add_origin(kinds, "masks", "from label pictures, stacks, COCO or LabelMe JSON")
    masks.add_argument(
        "--order",
        default="unknown",
        help="which of two objects is in front: unknown (default), first-in-front, last-in-front "
        "(by id or place in the file), the results of `doob order`, or a JSON file of "
        '{"image id": [front, ..., back]}',
    )
    add_id_arguments(masks)
    masks.add_argument(
        "--partial",
        action="store_true",
        help="only some objects are marked, so the loss and the scores ignore the background",
    )
    depth = _add_origin(kinds, "depth", "from depth or disparity maps (PNG, TIFF, PFM, NPY, DPT)")
    depth.add_argument(
        "--kind",
        choices=("depth", "disparity"),
        help="depth (default): smaller is nearer; disparity or inverse depth: larger is nearer",
    )
    depth.add_argument(
        "--min-jump",
        type=batch.fraction,
        default=0.05,
        metavar="SHARE",
        help="the least jump that is a boundary, as a share of the depth (default: 0.05)",
    )
    depth.add_argument(
        "--hole", type=float, metavar="VALUE", help="a value that means no measurement, as 0 does"
    )


def add_id_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options that say what ids of label pictures mean."""
    parser.add_argument(
        "--void", type=int, metavar="ID", help="an id whose pixels belong to the nearest other id"
    )
    parser.add_argument(
        "--ignore", type=int, nargs="+", default=(), metavar="ID", help="ids that nobody labelled"
    )
    parser.add_argument("--background", type=int, metavar="ID", help="if it is not 0, or black")


def _add_origin(
    kinds: argparse._SubParsersAction, name: str, summary: str
) -> argparse.ArgumentParser:
    parser = kinds.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FILE_OR_DIR")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where to write labels/, images/ and previews/",
    )
    parser.add_argument("--images", type=Path, metavar="DIR", help="the photos, matched by name")
    parser.add_argument("--prefix", default="", help="text to put before each id in --out")
    batch.add_overwrite(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from doob_jax.data.annotations import Annotation
    from doob_jax.data.labels import depth_files, mask_files
    from doob_jax.data.labels.jobs import Job, with_photos
    from doob_jax.data.labels.options import MaskOptions, read_order
    from doob_jax.data.labels.writer import LabelWriter
    from doob_jax.outputs import OutputFolder
    from doob_jax.viz.preview import draw_preview

    if Path(f"{args.prefix}id").name != f"{args.prefix}id" or args.prefix.startswith("."):
        raise UserError(f"--prefix starts a visible file's name, which {args.prefix} cannot")
    unread: list[str] = []
    if args.origin == "masks":
        options = MaskOptions(
            read_order(args.order), args.void, args.ignore, args.background, args.partial
        )
        found, unread = mask_files.mask_jobs(args.inputs, options)
        jobs = [mask_files.labelling(job, options) for job in with_photos(found, args.images)]
    else:
        maps = depth_files.depth_jobs(args.inputs, args.kind, args.min_jump, args.hole)
        jobs = with_photos(maps, args.images)
    inputs = {path for job in jobs for path in (job.source, job.photo, job.picture) if path}
    out = OutputFolder(args.out, inputs=inputs, overwrite=args.overwrite, wait=True)
    writer = LabelWriter(out, draw_preview, args.prefix)
    counts = []  # of boundary pixels: all, and those of unknown orientation

    def label(job: Job[Annotation]) -> None:
        if args.images and not (job.photo or job.embedded):
            raise UserError(f"{job.source}: {args.images} has no image named {job.id}")
        boundary, theta = writer.write(job)
        counts.append((boundary.sum(), np.isnan(theta).sum() if theta is not None else 0))

    with out:
        failures = unread + batch.for_each(jobs, label, "Labelling")
    if counts:
        pixels, unknown = np.sum(counts, axis=0)
        print(f"{pixels:,} boundary pixels, {unknown:,} of them with no known side in front.")
        print(f"Check {args.out / 'previews'}: what is in front must be left of each arrow.")
        if not all(job.photo or job.embedded for job in jobs) and not args.images:
            print(f"To train, put the photos in {args.out / 'images'}, or pass --images.")
    batch.finish(len(jobs) + len(unread), failures, "Labelled", args.out)
