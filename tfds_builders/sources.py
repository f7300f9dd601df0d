"""What a source folder holds: its records, and a digest of them."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from doob_jax.data.files import file_digest


class Item(NamedTuple):
    """One record to be: its id, and every file that its content depends on."""

    id: str
    files: tuple[Path, ...]


Listing = Mapping[str, Sequence[Item]]  # by split


def fingerprint(listing: Listing) -> str:
    """Returns a digest of the splits, ids and file contents, wherever the files lie."""
    digest = hashlib.sha256()
    items = [(split, item) for split in sorted(listing) for item in listing[split]]
    for split, item in tqdm(items, "Checking the source", delay=2, leave=False, disable=None):
        digest.update(json.dumps([split, item.id, *map(file_digest, item.files)]).encode())
    return digest.hexdigest()


def batches(items: Sequence[Item], max_bytes: int) -> Iterator[Sequence[Item]]:
    """Cuts `items` into runs whose files come to about `max_bytes`."""
    start = size = 0
    for end, item in enumerate(items, 1):
        size += sum(path.stat().st_size for path in item.files)
        if size >= max_bytes or end == len(items):
            yield items[start:end]
            start, size = end, 0
