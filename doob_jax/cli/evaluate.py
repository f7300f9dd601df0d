"""`doob evaluate`: scores predictions against ground truth."""

import argparse
from pathlib import Path

from doob_jax.cli import batch
from doob_jax.errors import UserError

_MAX_FAILURES = 10  # that are listed
_REPORT = "report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "predictions", type=Path, metavar="PREDICTIONS", help="a folder of .npz, .mat, .npy or .png"
    )
    parser.add_argument(
        "truth",
        type=Path,
        metavar="TRUTH",
        help="a folder of .mat, .h5 or .png labels, or a data set's root for its test split",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument(
        "--protocol",
        choices=("doobnet", "bsds"),
        help="default: bsds for BSDS500's truth, and doobnet for any other",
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
        help="apply non-maximum suppression first (default: under doobnet, but not under bsds)",
    )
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
    from doob_jax.evaluation.result_files import score_files, write_scores
    from doob_jax.evaluation.summary import Summary
    from doob_jax.evaluation.tables import markdown
    from doob_jax.outputs import OutputFolder

    cases, id_list, unscored = pairing.pair_files(args.predictions, args.truth, args.ids)
    photos = pairing.find_photos(cases, args.images)
    out = OutputFolder(args.out, overwrite=args.overwrite)
    pairing.check_output(args.out, cases, photos)
    evaluator = Evaluator(
        args.protocol or pairing.usual_protocol(cases[0]),
        args.thresholds,
        args.matcher,
        tolerance=args.tolerance,
        suppress=args.suppress,
    )
    if evaluator.matcher == "device":
        enable_compilation_cache()
    print(f"Truth: {cases[0].truth.parent}" + (f", chosen by {id_list}" if id_list else ""))
    if unscored:
        print(f"Predictions that are not of these images, and are left out: {unscored:,}")

    with out, out.replacing(RESULT, [*score_files(), _REPORT]) as staging:
        if failures := batch.for_each(cases, lambda case: case.add_to(evaluator), "Scoring"):
            count = len(failures)
            head = [f"{count:,} images failed, so there is no result:"] * (count > 1)
            tail = ["…"] * (count > _MAX_FAILURES)
            raise UserError("\n  ".join(head + failures[:_MAX_FAILURES] + tail))
        result = evaluator.result()
        pairing.check_scale(result, cases)
        write_scores(result, staging)
        summary = Summary.of(result, pairing.label(cases[0].prediction.parent))
        table = markdown(summary.table())
        print(f"{summary.conditions}, {result.matcher} matcher\n\n{table}\n", flush=True)

        from doob_jax.viz.curves import write_plots
        from doob_jax.viz.report import write_report

        plots = write_plots([summary], staging)
        write_report(staging / _REPORT, result, summary, plots, cases, photos)
    print(f"Report: {args.out / _REPORT}")
