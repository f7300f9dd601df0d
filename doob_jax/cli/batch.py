"""Working through many inputs, so that a bad one is named and the rest are finished."""

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from doob_jax.errors import UserError


def for_each[Input](
    inputs: Sequence[Input],
    work: Callable[[Input], object],
    description: str,
    *,
    threads: int = 0,
    first_alone: bool = False,
) -> list[str]:
    """Calls `work` on each input, on a few threads. Returns the message of each `UserError`."""
    from tqdm import tqdm

    def attempt(item: Input) -> str | None:
        try:
            work(item)
        except UserError as error:
            return str(error)
        return None

    def outcomes() -> Iterator[str | None]:
        alone = int(first_alone)  # or each thread would compile the same programs
        yield from map(attempt, inputs[:alone])
        yield from pool.map(attempt, inputs[alone:])

    pool = ThreadPoolExecutor(threads or min(4, os.cpu_count() or 1))
    try:
        progress = tqdm(outcomes(), description, len(inputs), unit=" images", delay=1, disable=None)
        return [failure for failure in progress if failure]
    finally:
        pool.shutdown(cancel_futures=True)


def finish(
    total: int, failures: Sequence[str], verb: str, folder: Path, noun: str = "image"
) -> None:
    """Says how many images were done, then fails if any input did."""
    if done := total - len(failures):
        print(f"{verb} {done:,} {noun}{'s' * (done > 1)} into {folder}", flush=True)
    if len(failures) > 1:
        raise UserError("\n  ".join([f"{len(failures):,} inputs failed:", *failures]))
    if failures:
        raise UserError(failures[0])


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    """Adds the option that `OutputFolder`'s message names."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace files in --out that this command did not write from the same input",
    )


def count(text: str) -> int:
    """Parses an option's value that is a whole number from 1."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def fraction(text: str) -> float:
    """Parses an option's value that lies between 0 and 1."""
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"must lie between 0 and 1, not {text}")
    return float(text)


def positive(text: str) -> float:
    """Parses an option's value that is above 0."""
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)
