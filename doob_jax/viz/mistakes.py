"""A picture of one image's right and wrong pixels, in the DOOBNet paper's four colours."""

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.evaluation.outcomes import Outcome
from doob_jax.inference.chains import as_complex
from doob_jax.viz.overlay import head_corners

COLOURS = {
    Outcome.CORRECT: (255, 40, 40),
    Outcome.WRONG_SIDE: (0, 230, 255),
    Outcome.MISSED: (40, 220, 40),
    Outcome.FALSE: (255, 170, 0),
}
_PALETTE = np.array([(0, 0, 0), *(COLOURS[outcome] for outcome in Outcome)], np.uint8)
_ARROW_CELL = 48  # each square of this side gets at most one arrow
_ARROW_SCALE = 1.5


def draw_mistakes(
    outcomes: np.ndarray, theta: np.ndarray | None, photo: np.ndarray | None, side: int = 960
) -> np.ndarray:
    """Returns uint8 RGB of `outcomes` [H, W] over a dim `photo`, with arrows on correct pixels.

    `side` is the picture's longer one.
    """
    zoom = side / max(outcomes.shape)
    size = [max(1, round(length * zoom)) for length in outcomes.shape[::-1]]
    grey = np.zeros((1, 1), np.uint8) if photo is None else cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    picture = cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=0.45, beta=20), cv2.COLOR_GRAY2RGB)

    # Pixels are placed one by one, since shrinking the map would break its lines.
    y, x = np.divmod(np.flatnonzero(outcomes != 0), outcomes.shape[1])
    spots = np.minimum((np.stack([x, y], axis=1) + 0.5) * zoom, np.subtract(size, 1)).astype(int)
    shown: np.ndarray = np.zeros(grey.shape, np.uint8)
    np.maximum.at(shown, (spots[:, 1], spots[:, 0]), outcomes[y, x])
    shown = cv2.dilate(shown, np.ones((max(2, round(zoom)),) * 2, np.uint8))
    drawn = np.flatnonzero(shown != 0)
    picture.reshape(-1, 3)[drawn] = _PALETTE[shown.ravel()[drawn].astype(np.intp)]

    if theta is not None:
        correct = outcomes[y, x] == Outcome.CORRECT
        _draw_arrows(picture, spots[correct], theta[y, x][correct])
    return picture


def _draw_arrows(picture: np.ndarray, spots: np.ndarray, theta: np.ndarray) -> None:
    """Draws an arrow at the one of `spots` [N, 2] that is nearest to the middle of each square."""
    cells, within = np.divmod(spots, _ARROW_CELL)
    order = np.argsort(np.hypot(*(within - _ARROW_CELL / 2).T))
    chosen = order[np.unique(cells[order] @ [1, 1 << 16], return_index=True)[1]]
    along = np.stack(orientation.tangent(theta[chosen]), axis=1)
    corners = head_corners(as_complex(spots[chosen]), as_complex(along), _ARROW_SCALE)
    heads = list(np.rint(corners).astype(np.int32))
    cv2.fillPoly(picture, heads, COLOURS[Outcome.CORRECT], cv2.LINE_AA)
    cv2.polylines(picture, heads, True, (255, 255, 255), 1, cv2.LINE_AA)
