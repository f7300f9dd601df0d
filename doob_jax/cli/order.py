"""`doob order`: says which of a photo's masks is in front."""

import argparse
from pathlib import Path

import doob_jax
from doob_jax.cli import batch, labels, predict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGE_OR_DIR")
    parser.add_argument(
        "--masks",
        type=Path,
        required=True,
        metavar="FILE_OR_DIR",
        help="label pictures, COCO or LabelMe JSON, or stacks such as SAM's; matched by name",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    predict.add_model_arguments(parser, default="best", draws=False)
    labels.add_id_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import functools

    from doob_jax.compilation import enable_compilation_cache
    from doob_jax.data.files import file_digest, reading
    from doob_jax.data.images import check_same_size, read_image
    from doob_jax.data.labels.jobs import files_of
    from doob_jax.data.labels.options import MaskOptions
    from doob_jax.data.labels.photo_masks import masks_of
    from doob_jax.data.orders import write_order
    from doob_jax.data.photos import find_photos
    from doob_jax.data.provenance import order_group
    from doob_jax.inference.layers import order_cells
    from doob_jax.memory import MemoryBudget
    from doob_jax.outputs import OutputFolder, stamp_of

    options = MaskOptions(void=args.void, ignore=args.ignore, background=args.background)
    jobs, failures = masks_of(args.images, args.masks, options)
    names = find_photos([*jobs], recursive=False) if jobs else {}
    inputs = {*jobs, *(path for job in jobs.values() for path in files_of(job))}
    out = OutputFolder(args.out, inputs=inputs, overwrite=args.overwrite, wait=True)
    enable_compilation_cache()
    predictor = doob_jax.load(args.model, detail=args.detail)
    digest, budget = functools.cache(file_digest), MemoryBudget()

    def order(photo: Path) -> None:
        job, name, image = jobs[photo], f"{names[photo]}.json", read_image(photo)
        stamp = stamp_of(photo, digest(photo), *map(digest, files_of(job)))
        with (
            out.replacing(order_group(name, stamp), [name]) as staging,
            budget.reserve(predict.BYTES_A_PIXEL * image[..., 0].size),
        ):
            with reading(job.source):
                cells = job.read().cells()
            check_same_size(job.source, cells.ids.shape, photo, image.shape[:2])
            write_order(staging / name, order_cells(cells, *predictor.maps(image)), masks=job.id)

    total = len(jobs) + len(failures)
    with out:
        failures += batch.for_each([*jobs], order, "Ordering", threads=predictor.threads)
    batch.finish(total, failures, "Ordered the masks of", args.out)
