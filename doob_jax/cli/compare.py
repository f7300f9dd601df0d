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
        help="from `doob evaluate`, a training run or a MATLAB benchmark; or a folder of such",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument(
        "--names", nargs="+", metavar="NAME", help="one for each result (default: its folder's)"
    )
    batch.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from doob_jax.data.provenance import COMPARISON
    from doob_jax.evaluation.comparison import find_results, name_results, write_comparison
    from doob_jax.evaluation.result_files import read_summary
    from doob_jax.outputs import OutputFolder
    from doob_jax.viz.curves import write_plots

    folders = find_results(args.results)
    if args.out.resolve() in (folder.resolve() for folder in folders):
        raise UserError(f"{args.out}: is one of the results; choose another --out")
    summaries = list(map(read_summary, folders, name_results(folders, args.names)))
    with (
        OutputFolder(args.out, overwrite=args.overwrite) as out,
        out.replacing(COMPARISON) as staging,
    ):
        print(write_comparison(summaries, staging))
        write_plots(summaries, staging, (".png", ".pdf"))
    print(f"Plots and tables: {args.out}")
