"""A picture of one image's right and wrong pixels, in the DOOBNet paper's four colours."""

import cv2
import numpy as np

from doob_jax import orientation
from doob_jax.evaluation.outcomes import Outcome
from doob_jax.viz.overlay import arrow_heads

COLOURS = {
    Outcome.CORRECT: (255, 40, 40),
    Outcome.WRONG_SIDE: (0, 230, 255),
    Outcome.MISSED: (40, 220, 40),
    Outcome.FALSE: (255, 170, 0),
}
SIDE = 960  # the picture's longer side
_ARROW_CELL = 48  # each square of this side gets at most one arrow
_ARROW_SCALE = 2


def draw_mistakes(
    outcomes: np.ndarray, theta: np.ndarray | None, photo: np.ndarray | None
) -> np.ndarray:
    """Returns uint8 RGB of `outcomes` [H, W] over a dim `photo`, with arrows on correct pixels."""
    zoom = SIDE / max(outcomes.shape)
    size = [max(1, round(side * zoom)) for side in outcomes.shape[::-1]]
    grey = np.zeros((1, 1), np.uint8) if photo is None else cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    picture = cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=0.45, beta=20), cv2.COLOR_GRAY2RGB)

    # Pixels are placed one by one, since shrinking the map would break its lines.
    y, x = np.nonzero(outcomes)
    spots = np.minimum((np.stack([x, y], axis=1) + 0.5) * zoom, np.subtract(size, 1)).astype(int)
    shown: np.ndarray = np.zeros(grey.shape, np.uint8)
    np.maximum.at(shown, (spots[:, 1], spots[:, 0]), outcomes[y, x])
    shown = cv2.dilate(shown, np.ones((max(2, round(zoom)),) * 2, np.uint8))
    for outcome, colour in COLOURS.items():
        picture[shown == outcome] = colour

    if theta is not None:
        correct = outcomes[y, x] == Outcome.CORRECT
        _draw_arrows(picture, spots[correct], theta[y, x][correct])
    return picture


def _draw_arrows(picture: np.ndarray, spots: np.ndarray, theta: np.ndarray) -> None:
    """Draws an arrow at the one of `spots` [N, 2] that is nearest to the middle of each square."""
    cells, within = np.divmod(spots, _ARROW_CELL)
    order = np.argsort(np.hypot(*(within - _ARROW_CELL / 2).T))
    chosen = order[np.unique(cells[order], axis=0, return_index=True)[1]]
    reach = np.stack(orientation.tangent(theta[chosen]), axis=1) * _ARROW_CELL / 2
    shafts = np.stack([spots[chosen] - reach, spots[chosen] + reach], axis=1)
    heads = [np.rint(head).astype(np.int32) for head in arrow_heads(shafts, _ARROW_SCALE)]
    cv2.fillPoly(picture, heads, COLOURS[Outcome.CORRECT], cv2.LINE_AA)
    cv2.polylines(picture, heads, True, (255, 255, 255), 1, cv2.LINE_AA)
