"""`doob prepare`: builds a data set from its download."""

import argparse
from pathlib import Path

import tfds_builders


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=tfds_builders.BUILDERS, help="the data set")
    parser.add_argument("--source", type=Path, metavar="DIR", help="the unpacked download")
    parser.add_argument(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help="where builds are kept (default: $TFDS_DATA_DIR, else ~/tensorflow_datasets)",
    )


def run(args: argparse.Namespace) -> None:
    builder = tfds_builders.prepare(args.name, args.source, args.data_dir)
    sizes = (f"{split.num_examples:,} {name}" for name, split in builder.info.splits.items())
    print(f"{args.name} is ready in {builder.data_dir}: {', '.join(sizes)}")
