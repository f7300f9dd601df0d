"""The pixels that every threshold keeps, one bit a threshold, and their thinning.

Threshold t is bit t % 32 of word t // 32, so one bitwise step works on 32 thresholds. The
functions take NumPy or JAX arrays, and `removable` also single words.
"""

import numpy as np

from doob_jax.orientation import Array

WORD = 32


def threshold(strength: Array, levels: Array) -> Array:
    """Returns uint32 [⌈T / 32⌉, P], with a bit set where `strength` [P] ≥ rising `levels` [T]."""
    xp = strength.__array_namespace__()
    passed = xp.searchsorted(levels, strength, side="right")
    in_word = np.arange(len(levels) + 1) - np.arange(0, len(levels), WORD)[:, None]
    masks = (2 ** np.clip(in_word, 0, WORD) - 1).astype(np.uint32)
    return xp.take(masks, passed, axis=1)


def totals(kept: Array, thresholds: int) -> Array:
    """Returns how many pixels each threshold keeps, [T]."""
    xp = kept.__array_namespace__()
    # Each byte of a word sums one threshold's bits, over runs too short to overflow it.
    runs = xp.pad(kept, ((0, 0), (0, -kept.shape[1] % 255))).reshape(len(kept), -1, 255)
    sums = [((runs >> bit) & 0x01010101).sum(axis=-1, dtype=xp.uint32) for bit in range(8)]
    shifts = np.arange(0, WORD, 8, dtype=np.uint32)[:, None, None]
    by_byte = (xp.stack(sums, axis=1)[:, None] >> shifts) & 0xFF  # [words, 4, 8, runs]
    return by_byte.sum(axis=-1, dtype=xp.int32).ravel()[:thresholds]


def ring(stride: Array, half: int) -> tuple:
    """Returns offsets of the eight neighbours, anticlockwise, for half 0 or 1 of a thinning pass.

    The first half starts in the east. The second is the same rule turned by 180°.
    """
    east, south = 1 - 2 * half, (1 - 2 * half) * stride
    return east, east - south, -south, -east - south, -east, south - east, south, south + east


def removable(
    x1: Array, x2: Array, x3: Array, x4: Array, x5: Array, x6: Array, x7: Array, x8: Array
) -> Array:
    """Returns the bits at which thinning removes a pixel whose `ring` of neighbours is given.

    This is the rule of Guo and Hall (1989), which MATLAB's `bwmorph(..., "thin")` follows.
    """
    # Exactly one run of neighbours, so that removing the pixel splits nothing.
    a, b, c, d = ~x1 & (x2 | x3), ~x3 & (x4 | x5), ~x5 & (x6 | x7), ~x7 & (x8 | x1)
    one_run = (a ^ b ^ c ^ d) & ~(a & b) & ~(c & d)
    # Pair the neighbours up in both ways. The lower count of occupied pairs must be 2 or 3.
    a, b, c, d = x1 | x2, x3 | x4, x5 | x6, x7 | x8
    e, f, g, h = x2 | x3, x4 | x5, x6 | x7, x8 | x1
    two = ((a | b) & (c | d) | a & b | c & d) & ((e | f) & (g | h) | e & f | g & h)
    four = a & b & c & d & e & f & g & h
    return one_run & two & ~four & ~((x2 | x3 | ~x8) & x1)
