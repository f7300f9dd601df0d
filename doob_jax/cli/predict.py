"""`doob predict`: finds the occlusion boundaries in images."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath

import doob_jax
from doob_jax.cli import batch

FORMATS = ("npz", "mat")
PICTURES = ("boundary", "relief")
CONTOURS = ("json", "svg")
BYTES_A_PIXEL = 50  # that an image's maps and pictures take


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="IMAGE_OR_DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    add_model_arguments(parser, default="best")
    parser.add_argument(
        "--recursive",
        "-r",
        action="store_true",
        help="take subfolders too, and keep their structure",
    )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        default="npz",
        help="NumPy arrays (default), or DOOBNet's edge_ori struct for MATLAB",
    )
    for option, choices, summary in [
        ("--pictures", PICTURES, "pictures to draw besides the arrows (alone: both)"),
        ("--contours", CONTOURS, "write directed polylines (alone: in both forms)"),
    ]:
        parser.add_argument(option, nargs="*", choices=choices, help=summary)
    parser.add_argument(
        "--layers", action="store_true", help="write closed regions, and their order in depth"
    )
    parser.add_argument(
        "--regions",
        type=batch.count,
        metavar="N",
        help="the most regions that --layers, which this implies, may make (default: 150)",
    )


def add_model_arguments(parser: argparse.ArgumentParser, default: str, draws: bool = True) -> None:
    """Adds the options that `doob demo` and `doob order` share."""
    parser.add_argument(
        "--model",
        default=default,
        help=f"best, benchmark, fast, a weights file or a run's workdir (default: {default})",
    )
    if draws:
        add_threshold(parser)
    parser.add_argument(
        "--detail",
        type=batch.positive,
        metavar="MEGAPIXELS",
        help="how much of a large image the network sees, at a cost in time (default: the model's)",
    )
    batch.add_overwrite(parser)


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=batch.fraction,
        metavar="P",
        help="the probability from which contours are drawn (default: the model's own)",
    )


def run(args: argparse.Namespace) -> None:
    from doob_jax.compilation import enable_compilation_cache
    from doob_jax.data.files import file_digest
    from doob_jax.data.images import read_image
    from doob_jax.data.photos import find_photos
    from doob_jax.data.predictions import write_prediction
    from doob_jax.data.provenance import prediction_group
    from doob_jax.inference.layers import REGIONS, check_count, find_layers
    from doob_jax.memory import MemoryBudget
    from doob_jax.outputs import OutputFolder, stamp_of
    from doob_jax.viz.export import LAYERS, view_names, write_layers, write_views

    names = find_photos(args.inputs, args.recursive)
    inputs = list(names)
    extras = [
        kind
        for chosen, every in ((args.pictures, PICTURES), (args.contours, CONTOURS))
        if chosen is not None
        for kind in chosen or every
    ]
    if args.layers or args.regions:
        extras += LAYERS
        check_count(most := args.regions or REGIONS, "regions")
    out = OutputFolder(args.out, inputs=inputs, overwrite=args.overwrite, wait=True)
    enable_compilation_cache()
    predictor, budget = doob_jax.load(args.model, detail=args.detail), MemoryBudget()
    threshold = predictor.threshold if args.threshold is None else args.threshold

    def predict(path: Path) -> None:
        image, stamp = read_image(path), stamp_of(path, file_digest(path))
        views, arrays = view_names(names[path], extras), f"{names[path]}.{args.format}"
        group = prediction_group(names[path], stamp)
        with (
            out.replacing(group, [*views.values(), arrays]) as staging,
            budget.reserve(BYTES_A_PIXEL * image[..., 0].size),
        ):
            prediction = predictor(image)
            writing = writers.submit(write_prediction, staging / arrays, prediction)
            try:
                write_views(staging, views, image, prediction, threshold, stamp)
                if LAYERS[0] in views:
                    write_layers(staging, views, image, find_layers(image, prediction, most), stamp)
            finally:
                writing.result()

    with out, ThreadPoolExecutor(predictor.threads) as writers:
        failures = batch.for_each(inputs, predict, "Predicting", threads=predictor.threads)
    for path, name in names.items():
        if PurePath(name).name != path.stem:
            print(f"{path} shares its name with another input, so its outputs are named {name}")
    batch.finish(len(inputs), failures, "Predicted", args.out)
