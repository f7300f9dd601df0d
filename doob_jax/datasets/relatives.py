"""Which images are near copies of each other, and holding some out without parting those.

A *family* is an image with its flipped and turned copies, or all the frames of a video.
"""

import collections
import hashlib
import itertools
import logging
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from doob_jax.data.files import natural_key

TEST_SHARE = 0.2

Family = list[int]  # positions in a list of ids; the first names the family

# As in x_flip, x_rot90, DOOBNet's x_idx0_rot90_flip1, and Roboflow's x_jpg.rf.<hash>.
_COPY = re.compile(
    r"([-_. ]((h|v|lr|ud)?[-_]?flip(ped)?[-_]?(h|v|x|y|lr|ud)?|mirror(ed)?|aug(mented)?[-_]?"
    r"|(idx\d+_)?rot(ated?)?[-_]*\d+)\d*|_(jpe?g|png)\.rf\.[0-9a-f]+)+$",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(.*\D|)(\d+)(\D*)", re.DOTALL)
_VIDEO_WORD = re.compile(r"(?<![a-z])(clip|frame|seq|sequence|shot|vid|video)(?![a-z])", re.I)
_MANY_RUNS = 5  # this many runs that all start from one number are videos
_SAMPLES = 9  # pairs of neighbours that are compared in a run
_ALIKE = 0.6  # their thumbnails' median correlation, from which they are frames


def original_of(name: str) -> str:
    """Returns an id without the ending that marks a flipped or turned copy."""
    return _COPY.sub("", name) or name


def unrelated(count: int) -> list[Family]:
    """Returns families of one."""
    return [[index] for index in range(count)]


def find_families(ids: Sequence[str], picture: Callable[[int], np.ndarray]) -> list[Family]:
    """Groups ids by their names and, where those are only numbered, by a few RGB pictures.

    Images that are all of one video cannot be kept together, so each fifth of it is a family.
    """
    copies = collections.defaultdict(list)
    for index in sorted(range(len(ids)), key=lambda index: natural_key(Path(ids[index]))):
        copies[original_of(ids[index])].append(index)
    runs: dict[tuple[str, ...], list[Family]] = collections.defaultdict(list)
    starts: dict[tuple[str, ...], int] = {}
    for name, members in copies.items():
        numbered = _NUMBERED.fullmatch(name)
        key: tuple[str, ...] = (numbered[1], numbered[3]) if numbered else (name,)
        runs[key].append(members)
        if numbered:
            starts.setdefault(key, int(numbered[2]))
    shared = collections.Counter(starts[key] for key in starts if len(runs[key]) > 1)

    def is_video(key: tuple[str, ...], run: list[Family]) -> bool:
        if len(run) < 2:
            return False
        named = shared[starts[key]] >= _MANY_RUNS or _VIDEO_WORD.search(ids[run[0][0]])
        return bool(named) or _look_alike([members[0] for members in run], picture)

    families = []
    for key, run in runs.items():
        if not is_video(key, run):
            families += run
            continue
        blocks = 1 if len(runs) > 1 else min(round(1 / TEST_SHARE), len(run))
        ends = [len(run) * block // blocks for block in range(blocks + 1)]
        families += [[*itertools.chain(*run[a:b])] for a, b in itertools.pairwise(ends)]
        if blocks > 1:
            logging.getLogger(__name__).warning(
                "%s and the rest seem to be frames of one video, so a block of time is held out; "
                "other footage will score lower",
                ids[run[0][0]],
            )
    return families


def choose_test(ids: Sequence[str], families: Sequence[Family]) -> list[int]:
    """Returns about a fifth, by a hash of the id, so that adding images moves none of the rest."""
    draws = [_draw(ids, family) for family in families]
    ordered = sorted(draws)
    cut = min(max(TEST_SHARE, ordered[0]), ordered[-2])  # a small set keeps one on each side
    return sorted(
        i for family, draw in zip(families, draws, strict=True) if draw <= cut for i in family
    )


def choose_validation(ids: Sequence[str], families: Sequence[Family], share: float) -> list[int]:
    """Returns whole families that make up `share`, but never all. A larger includes a smaller."""
    wanted, chosen = max(round(share * len(ids)), share > 0), list[int]()
    for family in sorted(families, key=lambda family: _draw(ids, family))[:-1]:
        if len(chosen) < wanted:
            chosen += family
    return sorted(chosen)


def _draw(ids: Sequence[str], family: Family) -> float:
    """Returns a family's fixed lot, from 0 to 1. One with most of the images comes last."""
    if 2 * len(family) > len(ids):
        return 1.0
    return int.from_bytes(hashlib.sha256(os.fsencode(ids[family[0]])).digest()[:8]) / 2**64


def _look_alike(run: list[int], picture: Callable[[int], np.ndarray]) -> bool:
    def thumbnail(index: int) -> np.ndarray:
        small = cv2.resize(picture(index), (24, 24), interpolation=cv2.INTER_AREA)
        centred = (small - small.mean((0, 1))).ravel()
        return centred / (np.linalg.norm(centred) or 1)

    firsts = np.unique(np.linspace(0, len(run) - 2, _SAMPLES).astype(int))
    return bool(np.median([thumbnail(run[i]) @ thumbnail(run[i + 1]) for i in firsts]) > _ALIKE)
