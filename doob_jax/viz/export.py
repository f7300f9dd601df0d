"""The pictures and contour files that go with one image's prediction."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from doob_jax.data.images import write_png
from doob_jax.inference.contours import find_contours
from doob_jax.inference.prediction import Prediction
from doob_jax.outputs import write_text
from doob_jax.viz import overlay, polylines

# Each kind's place in the output folder. In subfolders, they are never taken for predictions.
_PLACES = {
    "arrows": "{}.png",
    "boundary": "boundary/{}.png",
    "relief": "relief/{}.png",
    "json": "contours/{}.json",
    "svg": "contours/{}.svg",
}


def view_names(name: str, extras: Collection[str]) -> dict[str, str]:
    """Returns the file of the arrows picture and of each of the other kinds in `extras`."""
    return {kind: _PLACES[kind].format(name) for kind in ("arrows", *extras)}


def write_views(
    folder: Path,
    names: dict[str, str],
    image: np.ndarray,
    prediction: Prediction,
    threshold: float,
    stamp: str,
) -> None:
    """Writes the files that `view_names` named. The pictures carry `stamp`."""
    paths = {kind: folder / name for kind, name in names.items()}
    lines = prediction.thin, prediction.tangent, threshold
    write_png(paths["arrows"], overlay.draw_arrows(image, *lines), stamp)
    if "boundary" in paths:
        write_png(paths["boundary"], overlay.draw_boundary(prediction.boundary), stamp)
    if "relief" in paths:
        write_png(paths["relief"], overlay.draw_relief(image, *lines), stamp)
    contours = find_contours(*lines) if paths.keys() & {"json", "svg"} else []
    if "json" in paths:
        write_text(paths["json"], polylines.to_json(contours, image.shape, threshold))
    if "svg" in paths:
        write_text(paths["svg"], polylines.to_svg(contours, image.shape))
