"""Occlusion labels from depth or disparity."""

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.data.annotations import Annotation
from doob_jax.data.labels import regions
from doob_jax.data.labels.sides import annotation_from_sides
from doob_jax.errors import UserError

_RAMP = 2  # a jump may be smeared over this many pixels on each side of its steepest step
_MARGIN = 12  # pixels along the frame that may be junk, in a map of up to 480 rows
_NOISE_MARGIN = 3  # steps count from this many times the median second difference
_QUANTISED_LEVELS = 16  # with fewer distinct values, they are layers and not a rounded slope


def from_depth(
    values: np.ndarray,
    *,
    disparity: bool = False,
    min_jump: float = 0.05,
    max_hole: int | None = None,
    min_length: int = 10,
) -> Annotation:
    """Returns the boundaries where a map [H, W] jumps, on their nearer side.

    A jump is what a step in inverse depth has beyond the slope on either side of it, the map's
    rounding and its noise. So planes at any slant, and the creases between them, have none. Wide
    holes are ignored, and so is a margin whose values jump along the frame.

    Args:
        values: Depth in any unit. Zero, negative and non-finite values are holes.
        disparity: Whether `values` is disparity or inverse depth instead: larger is nearer.
        min_jump: The least jump, as a share of the farther side's depth.
        max_hole: The widest hole, in pixels, across which the two sides are compared; by
            default 1% of the map's longer side, and at least 8.
        min_length: Boundaries of fewer connected pixels are dropped as specks.
    """
    values = np.asarray(values, np.float32)
    is_valid = np.isfinite(values) & (values > 0)
    if not is_valid.any():
        raise UserError("holds no positive value, so it is all holes")
    max_hole = max(8, max(values.shape) // 100) if max_hole is None else max_hole
    levels = np.unique(values[is_valid])
    quantum = np.median(np.diff(levels)) if len(levels) >= _QUANTISED_LEVELS else 0

    boundary = np.zeros(values.shape, bool)
    toward_x, toward_y = np.zeros((2, *values.shape), np.int8)
    for turn, toward in (np.asarray, toward_x), (np.transpose, toward_y):
        y, x = (axis.astype(np.int32) for axis in np.nonzero(turn(is_valid)))
        stored = turn(values)[y, x]
        nearness = stored if disparity else 1 / stored
        rounding = np.full_like(stored, quantum) if disparity else quantum * nearness**2
        gaps = np.diff(x).astype(np.float32)
        gaps[(np.diff(y) != 0) | (gaps > max_hole + 1)] = np.nan
        nearer, sides = _jumps(nearness, gaps, rounding, min_jump)
        turn(boundary)[y[nearer], x[nearer]] = True
        np.add.at(turn(toward), (y[nearer], x[nearer]), sides)

    # Holes break a boundary into pieces, so pieces that nearly touch count as one.
    _, pieces = cv2.connectedComponents(cv2.dilate(boundary.view(np.uint8), np.ones((3, 3))))
    piece = pieces[boundary].astype(np.intp)
    boundary[boundary] = np.bincount(piece)[piece] >= min_length
    annotation = annotation_from_sides(boundary, toward_x * boundary, toward_y * boundary)
    annotation = annotation.ignoring(_junk_margin(annotation))
    return annotation.ignoring(
        regions.clear_of(boundary, regions.wide_parts(~is_valid, max_hole + 1))
    )


def _junk_margin(annotation: Annotation) -> np.ndarray | None:
    """Returns the margin, if lines run along the frame in it, as in NYUv2's filled maps."""
    boundary, theta = annotation
    assert theta is not None
    width = max(_MARGIN, min(boundary.shape) * _MARGIN // 480) + 1  # a jump's two sides
    y, x = np.nonzero(boundary)
    along_x, along_y = (abs(part) > 0.9 for part in orientation.tangent(theta[y, x]))
    rows, columns = (
        np.minimum(at, side - 1 - at) < width
        for at, side in zip((y, x), boundary.shape, strict=True)
    )
    lining = np.count_nonzero(rows & along_x | columns & along_y)
    margin = np.ones(boundary.shape, bool)
    margin[width:-width, width:-width] = False
    # In a small map the margin is much of the scene, so it takes more to call it junk.
    least = (0.08 if min(boundary.shape) >= 200 else 0.6) * 2 * sum(boundary.shape)
    usual = np.count_nonzero((along_x | along_y) & ~rows & ~columns) / max((~margin).sum(), 1) / 2
    return margin if lining > max(least, 3 * usual * margin.sum()) else None


def _jumps(
    nearness: np.ndarray, gaps: np.ndarray, rounding: np.ndarray, min_jump: float
) -> tuple[np.ndarray, np.ndarray]:
    """Finds jumps in samples [N] that lie `gaps` [N − 1] apart; a NaN gap parts two rows.

    Returns the index of each jump's nearer sample, and 1 if that is the later one, else −1.
    """
    margin = _RAMP + 1
    gaps = np.pad(gaps, margin, constant_values=np.nan)
    steps = np.pad(np.diff(nearness), margin)
    steps[np.isnan(gaps)] = np.nan
    bends = abs(np.diff(steps))
    bends = bends[~np.isnan(bends)]
    noise = _NOISE_MARGIN * np.median(bends) if len(bends) else 0

    near = np.maximum(nearness[:-1], nearness[1:])
    first = np.flatnonzero(abs(steps[margin:-margin]) > noise + min_jump * near / (2 * _RAMP + 1))
    sides = np.sign(steps[first + margin]).astype(np.int8)
    window = first[:, None] + np.arange(2 * margin + 1)
    rises, widths = steps[window] * sides[:, None], gaps[window]
    for half in slice(margin, None), slice(margin, None, -1):  # look no further than the row goes
        rises[:, half][np.logical_or.accumulate(np.isnan(widths[:, half]), axis=1)] = np.nan
    slopes = rises / widths
    # Where the row ends within the window, its last step there stands for the slope.
    outermost = np.isnan(slopes[:, :margin]).sum(1), -1 - np.isnan(slopes[:, -margin:]).sum(1)
    each = np.arange(len(first))
    before, after = (slopes[each, end] for end in outermost)
    before[outermost[0] == margin], after[outermost[1] == -1 - margin] = np.nan, np.nan
    slope = np.maximum(np.fmax(before, after), 0)
    allowed = slope + noise + np.minimum(rounding[first], rounding[first + 1])
    excess = np.nan_to_num(rises - allowed[:, None] * widths)[:, 1:-1].clip(min=0)
    is_jump = (excess.argmax(axis=1) == _RAMP) & (excess.sum(axis=1) > min_jump * near[first])
    return (first + (sides > 0))[is_jump], sides[is_jump]
