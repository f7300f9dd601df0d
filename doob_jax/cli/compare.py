"""`doob compare`: plots and tabulates several results."""

import argparse
from pathlib import Path

from doob_jax.cli import batch
from doob_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="+",
        type=Path,
        metavar="RESULT_DIR",
        help="from `doob evaluate`, a training run or a MATLAB benchmark; "
        "a NAME_bdry.txt file; or a folder of such",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument(
        "--names", nargs="+", metavar="NAME", help="one for each result (default: its folder's)"
    )
    parser.add_argument(
        "--highlight",
        nargs="*",
        metavar="NAME",
        help="results to stand out (default: those that doob scored, among others)",
    )
    parser.add_argument(
        "--limits",
        nargs=4,
        type=float,
        default=(0, 1, 0, 1),
        metavar=("R0", "R1", "P0", "P1"),
        help="the range of recall, and of precision (default: 0 1 0 1)",
    )
    parser.add_argument(
        "--human",
        action=argparse.BooleanOptionalAction,
        help="mark people's score on BSDS500 (default: if the results are of that data set)",
    )
    batch.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from doob_jax.data.provenance import COMPARISON
    from doob_jax.evaluation import comparison
    from doob_jax.evaluation.result_files import read_summary
    from doob_jax.outputs import OutputFolder
    from doob_jax.viz.curves import Look, write_plots

    if not all(0 <= low < high <= 1 for low, high in (args.limits[:2], args.limits[2:])):
        raise UserError("--limits are two rising pairs from 0 to 1, as in 0.5 1 0.5 1")
    results = comparison.find_results(args.results)
    if args.out.resolve() in (result.resolve() for result in results):
        raise UserError(f"{args.out}: is one of the results; choose another --out")
    summaries = list(map(read_summary, results, comparison.name_results(results, args.names)))
    highlights = comparison.choose_highlights(summaries, args.highlight)
    human = comparison.is_bsds500(summaries) if args.human is None else args.human
    out = OutputFolder(args.out, overwrite=args.overwrite)
    with out, out.replacing(COMPARISON) as staging:
        tables = comparison.write_comparison(summaries, staging, highlights)
        write_plots(summaries, staging, (".png", ".pdf"), Look(highlights, args.limits, human))
    print(f"{tables}\nPlots and tables: {args.out}")
