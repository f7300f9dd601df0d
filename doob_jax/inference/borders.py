"""Where the regions of an id map touch."""

from typing import NamedTuple

import numpy as np


class Borders(NamedTuple):
    """Every two neighbouring pixels with different ids, grouped by their two regions."""

    regions: np.ndarray  # [P, 2] ids, the lower first
    border: np.ndarray  # [N], which of those each crossing belongs to
    pixels: np.ndarray  # [N, 2] flat indices, of the first region's pixel and of the second's
    steps: np.ndarray  # [N, 2] (x, y), from the second's pixel to the first's

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """Returns [P]: the sum of each border's `values` [N], or its count of crossings."""
        return np.bincount(self.border, values, len(self.regions))

    def sample(self, values: np.ndarray) -> np.ndarray:
        """Returns [N, 2]: a map [H, W] on either side of each crossing."""
        return values.ravel()[self.pixels]


def find_borders(ids: np.ndarray) -> Borders:
    """Returns the borders of `ids` [H, W], which are whole numbers from 0."""
    width, found = ids.shape[1], []
    for step, differs in ((1, 0), ids[:, 1:] != ids[:, :-1]), ((0, 1), ids[1:] != ids[:-1]):
        y, x = np.nonzero(differs)
        near = y * width + x
        found.append((np.c_[near + step[0] + step[1] * width, near], np.tile(step, (len(y), 1))))
    pixels, steps = map(np.concatenate, zip(*found, strict=True))
    sides = ids.ravel()[pixels].astype(np.int64)
    turned = sides[:, 0] > sides[:, 1]
    pixels[turned], steps[turned] = pixels[turned, ::-1], -steps[turned]
    keys, border = np.unique(sides.min(1) << 32 | sides.max(1), return_inverse=True)
    return Borders(np.c_[keys >> 32, keys & 0xFFFFFFFF], border, pixels, steps)
