"""Depth orders, and their JSON files."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from doob_jax.outputs import write_text

FORMAT_VERSION = 1
Name = int | str  # of a region or a mask


class Pair(NamedTuple):
    """Two that touch. A confidence of 0 is no evidence either way, and 1 is certainty."""

    front: Name
    behind: Name
    confidence: float


class DepthOrder(NamedTuple):
    """Every region or mask in one order, and what each two that touch show on their own."""

    front_to_back: list[Name]
    pairs: list[Pair]


def write_order(path: Path, order: DepthOrder, **notes: Any) -> None:
    """Writes an order's file."""
    document = {"format_version": FORMAT_VERSION, "front_to_back": order.front_to_back, **notes}
    document["pairs"] = [pair._asdict() for pair in order.pairs]
    write_text(path, json.dumps(document) + "\n")
