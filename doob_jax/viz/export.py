"""The pictures and contour files that go with one image's prediction."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from doob_jax.data.images import write_png
from doob_jax.data.orders import DepthOrder, write_order
from doob_jax.inference.contours import find_contours
from doob_jax.inference.layers import Layers
from doob_jax.inference.prediction import Prediction
from doob_jax.outputs import write_text
from doob_jax.viz import layered, overlay, polylines

# Each kind's place in the output folder. In subfolders, they are never taken for predictions.
_PLACES = {
    "arrows": "{}.png",
    "boundary": "boundary/{}.png",
    "relief": "relief/{}.png",
    "json": "contours/{}.json",
    "svg": "contours/{}.svg",
    "regions": "layers/{}.png",
    "order": "layers/{}.json",
    "layered": "layered/{}.png",
}
LAYERS = ("regions", "order", "layered")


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
    contours = find_contours(*lines, boundary=prediction.boundary)
    write_png(paths["arrows"], overlay.draw_contours(image, contours), stamp)
    if "boundary" in paths:
        write_png(paths["boundary"], overlay.draw_boundary(prediction.boundary), stamp)
    if "relief" in paths:
        write_png(paths["relief"], overlay.draw_relief(image, *lines), stamp)
    if "json" in paths:
        write_text(paths["json"], polylines.to_json(contours, image.shape, threshold))
    if "svg" in paths:
        write_text(paths["svg"], polylines.to_svg(contours, image.shape))


def write_layers(
    folder: Path, names: dict[str, str], image: np.ndarray, layers: Layers, stamp: str
) -> None:
    """As `write_views`, for the kinds in `LAYERS`."""
    write_png(folder / names["regions"], layers.ids, stamp)
    write_order(folder / names["order"], DepthOrder(layers.front_to_back, layers.pairs))
    write_png(folder / names["layered"], layered.draw_layers(image, layers), stamp)
