"""The `doob` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import sys
from collections.abc import Sequence

from doob_jax.errors import UserError

COMMANDS = {
    "demo": "find the occlusion boundaries in a sample photo",
    "predict": "find the occlusion boundaries in images",
    "order": "say which of your own masks is in front",
    "video": "find temporally consistent occlusion boundaries in a video",
    "evaluate": "score predictions against ground truth",
    "compare": "plot and tabulate several results",
    "labels": "make training labels from masks or depth",
    "render": "make labelled 3-D scenes, as stills or clips",
    "export": "write a model as ONNX",
    "prepare": "build a data set from its download",
    "train": "train a model and score it",
    "reproduce": "run the DOOBNet paper's experiments and print its tables",
}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs one subcommand, importing only that one."""
    # JAX and Numba make many objects as they load; collecting among them costs most of a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="doob", description="Occlusion boundaries in images and videos."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        if argv and argv[0] == name:
            command = importlib.import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
    args, rest = parser.parse_known_args(argv)
    if "overrides" in args:  # the command takes --config.KEY=VALUE
        args.overrides = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no θ
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    try:
        command.run(args)
    except (UserError, OSError) as error:
        raise SystemExit(f"doob {args.command}: {error}") from None  # a notebook shows any chain
    except KeyboardInterrupt:
        sys.exit(130)
