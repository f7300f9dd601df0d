"""`doob reproduce`."""

import argparse
from pathlib import Path

from doob_jax import reproduce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", choices=list(reproduce.PANELS), help="the data set")
    parser.add_argument("--source", help="its download; built on first use")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="default: runs")
    parser.add_argument("--sweep", action="store_true", help="search β and γ instead (Table 2)")
    parser.set_defaults(overrides=[])
    parser.epilog = "--config.KEY=VALUE applies to every run. The same command resumes."


def run(args: argparse.Namespace) -> None:
    source = [f"--config.data.source={args.source}"] if args.source else []
    experiments = reproduce.sweep if args.sweep else reproduce.ablations
    print(experiments(args.data, args.out, source + args.overrides), end="")
