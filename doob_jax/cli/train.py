"""`doob train`."""

import argparse
from pathlib import Path

from doob_jax import main


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="a config file, or a name such as piod")
    parser.add_argument(
        "--workdir", type=Path, help="where the run is kept and resumed (default: runs/<config>)"
    )
    parser.set_defaults(overrides=[])
    parser.epilog = "Any key is set with --config.KEY=VALUE, as in --config.data.source=DIR."


def run(args: argparse.Namespace) -> None:
    main.run(args.config, args.workdir, args.overrides)
