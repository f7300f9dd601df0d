"""`doob evaluate`: scores predictions against ground truth."""

import argparse
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from doob_jax.cli import batch
from doob_jax.errors import UserError

if TYPE_CHECKING:
    from doob_jax.evaluation import Result
    from doob_jax.evaluation.summary import Summary

_MAX_FAILURES = 10  # that are listed
_REPORT = "report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "predictions",
        type=Path,
        metavar="PREDICTIONS",
        help="a folder of .npz, .mat, .npy or pictures",
    )
    parser.add_argument(
        "truth",
        type=Path,
        metavar="TRUTH",
        help="a folder of .mat, .h5, .npy or .png labels, or a data set's root for its test split",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument(
        "--protocol",
        choices=("doobnet", "bsds"),
        help="default: doobnet for truth with orientations, and bsds for truth without",
    )
    parser.add_argument(
        "--thresholds", type=int, default=99, metavar="N", help="how many (default: 99)"
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="SHARE",
        help="how far apart a pair may be, as a share of the image's diagonal (default: 0.0075)",
    )
    parser.add_argument(
        "--suppress",
        action=argparse.BooleanOptionalAction,
        help="apply non-maximum suppression first (default: to thick maps, but not to thin ones)",
    )
    parser.add_argument(
        "--angles",
        metavar="WORDS",
        help="the predicted angles' convention: any of left|right|normal|away, y-up and "
        "radians|degrees|half-turns|turns|bytes, joined by commas (default: left, checked)",
    )
    parser.add_argument(
        "--full-scale",
        type=batch.positive,
        metavar="VALUE",
        help="the value of a certain boundary, such as 4095 (default: 1, or an integer's highest)",
    )
    parser.add_argument("--thin-truth", action="store_true", help="thin true lines that are thick")
    parser.add_argument(
        "--matcher",
        choices=("auto", "host", "device"),
        default="auto",
        help="CPU cores or JAX's device; auto (default) takes the cores",
    )
    parser.add_argument("--ids", type=Path, metavar="FILE", help="score only these, one id a line")
    parser.add_argument(
        "--images",
        type=Path,
        metavar="DIR",
        help="photos for the report (default: the data set's own)",
    )
    batch.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from doob_jax.compilation import enable_compilation_cache
    from doob_jax.data.provenance import RESULT
    from doob_jax.evaluation import Evaluator, pairing
    from doob_jax.evaluation.result_files import score_files
    from doob_jax.evaluation.shelf import Shelf
    from doob_jax.evaluation.tables import markdown
    from doob_jax.outputs import OutputFolder

    cases, id_list, unscored = pairing.pair_files(args.predictions, args.truth, args.ids)
    photos = pairing.find_photos(cases, args.images)
    out = OutputFolder(args.out, overwrite=args.overwrite)
    pairing.check_output(args.out, cases, photos)
    evaluator = Evaluator(
        args.protocol or pairing.usual_protocol(cases),
        args.thresholds,
        args.matcher,
        tolerance=args.tolerance,
        suppress=args.suppress,
        angles=args.angles,
        thin_truth=args.thin_truth,
    )
    if not args.full_scale:
        pairing.check_scale(cases)
    if evaluator.matcher == "device":
        enable_compilation_cache()
    print(f"Truth: {cases[0].truth.parent}" + (f", chosen by {id_list}" if id_list else ""))
    if unscored:
        print(f"Predictions that are not of these images, and are left out: {unscored:,}")

    with out, out.replacing(RESULT, [*score_files(), _REPORT]) as staging, out.scratch() as scratch:
        shelf = Shelf(scratch, evaluator.protocol.levels[0])

        def score(case: pairing.Case) -> None:
            case.add_to(evaluator, args.full_scale, functools.partial(shelf.put, case.name))

        _refuse_any(
            batch.for_each(cases, score, "Scoring", first_alone=evaluator.matcher == "device")
        )
        result = evaluator.result()

        from doob_jax.viz.report import Report

        report = Report(staging / _REPORT, result, photos, scratch)

        def draw(name: str) -> None:
            with shelf.take(name) as problem:
                report.draw(name, problem)

        with ThreadPoolExecutor(1) as pool:
            name = pairing.label(cases[0].prediction.parent)
            summarising = pool.submit(_write_summary, result, name, staging)
            batch.for_each(result.names, draw, "Drawing")
        summary, plots = summarising.result()
        report.write(summary, plots)
    print(f"{summary.conditions}, {result.matcher} matcher\n\n{markdown(summary.table())}\n")
    print(f"Report: {args.out / _REPORT}")


def _refuse_any(failures: list[str]) -> None:
    if count := len(failures):
        head = [f"{count:,} images failed, so there is no result:"] * (count > 1)
        tail = ["…"] * (count > _MAX_FAILURES)
        raise UserError("\n  ".join(head + failures[:_MAX_FAILURES] + tail))


def _write_summary(result: "Result", name: str, folder: Path) -> tuple["Summary", list[Path]]:
    from doob_jax.evaluation.result_files import write_scores
    from doob_jax.evaluation.summary import Summary
    from doob_jax.viz.curves import write_plots

    write_scores(result, folder)
    summary = Summary.of(result, name)
    return summary, write_plots([summary], folder)
