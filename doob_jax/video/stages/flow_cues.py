"""What the flow says about each pixel: the paper's equations 1 to 5, and independent motion."""

import cv2
import numpy as np

from doob_jax.compilation import compiled
from doob_jax.video.stages.flow import Link

CUES = ("photo_consistency", "u_gradient", "v_gradient", "variance", "round_trip", "reverse_angle")
_AT_REST = 0.1  # pixels a frame; a shorter vector has no direction
_FIT_POINTS = 2000
_FIT_ROUNDS = 6


def flow_cues(grey: np.ndarray, link: Link) -> np.ndarray:
    """Returns `CUES` [H, W, 6] for a frame and one neighbour.

    In eq. 4, x′ follows the flow to the neighbour. Eq. 5 is 0 where either flow is at rest.
    """
    return _cues(grey, *link)


def independent_motion(velocity: np.ndarray) -> np.ndarray:
    """Returns the flow [H, W, 2] less the camera's, taken as a robust quadratic fit to it."""
    height, width, _ = velocity.shape
    y, x = np.meshgrid(
        np.linspace(-1, 1, height, dtype=np.float32),
        np.linspace(-1, 1, width, dtype=np.float32),
        indexing="ij",
    )
    basis = cv2.merge([np.ones_like(x), x, y, x * x, x * y, y * y])
    step = max(round((height * width / _FIT_POINTS) ** 0.5), 1)
    terms, flow = basis[::step, ::step].reshape(-1, 6), velocity[::step, ::step].reshape(-1, 2)
    residual = flow - np.median(flow, axis=0)
    for _ in range(_FIT_ROUNDS):
        error = np.hypot(*residual.T)[:, None]
        weights = 1 / (1 + (error / (np.median(error) + _AT_REST)) ** 2)
        fit = np.linalg.lstsq(terms * weights, flow * weights)[0]
        residual = flow - terms @ fit
    return velocity - cv2.transform(basis, fit.T)


@compiled(fastmath=True)
def _cues(
    grey: np.ndarray, neighbour: np.ndarray, there: np.ndarray, back: np.ndarray
) -> np.ndarray:
    height, width = grey.shape
    cues = np.zeros((height, width, len(CUES)), np.float32)
    speed = np.sqrt(there[..., 0] ** 2 + there[..., 1] ** 2)
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            u, v = there[y, x, 0], there[y, x, 1]
            to_x = min(max(x + u, 0.0), width - 1.0)
            to_y = min(max(y + v, 0.0), height - 1.0)
            cues[y, x, 0] = abs(grey[y, x] - _interpolate(neighbour, to_x, to_y))
            for axis in range(2):
                across = (there[y, right, axis] - there[y, left, axis]) / max(right - left, 1)
                along = (there[down, x, axis] - there[up, x, axis]) / max(down - up, 1)
                cues[y, x, 1 + axis] = np.sqrt(across**2 + along**2)
            total = squares = 0.0
            for row in (up, y, down):
                for column in (left, x, right):
                    total += speed[row, column] - speed[y, x]
                    squares += (speed[row, column] - speed[y, x]) ** 2
            cues[y, x, 3] = squares / 9 - (total / 9) ** 2
            row, column = int(to_y + 0.5), int(to_x + 0.5)
            back_u, back_v = back[row, column, 0], back[row, column, 1]
            trip_x, trip_y = np.rint(u) + back_u, np.rint(v) + back_v
            cues[y, x, 4] = np.sqrt(trip_x**2 + trip_y**2)
            speed_back = np.sqrt(back_u**2 + back_v**2)
            if min(speed[y, x], speed_back) > _AT_REST:
                cosine = (u * back_u + v * back_v) / (speed[y, x] * speed_back)
                cues[y, x, 5] = np.pi - np.arccos(min(max(cosine, -1.0), 1.0))
    return cues


@compiled(fastmath=True)
def _interpolate(image: np.ndarray, x: float, y: float) -> float:
    left, up = int(x), int(y)
    right, down = min(left + 1, image.shape[1] - 1), min(up + 1, image.shape[0] - 1)
    upper = image[up, left] * (left + 1 - x) + image[up, right] * (x - left)
    lower = image[down, left] * (left + 1 - x) + image[down, right] * (x - left)
    return upper * (up + 1 - y) + lower * (y - up)
