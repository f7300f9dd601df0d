"""Writes a small data set in PIOD's layout, with the awkward cases of the real one."""

import numpy as np
import scipy.io
from PIL import Image

from doob_jax import orientation
from doob_jax.data.annotations import Annotation

# id: (height, width, fragments). The third has no boundary; the fourth is smaller than a crop.
TRAIN = {
    "2008_000001": (333, 400, 4),
    "2008_000002": (340, 324, 1),
    "2008_000003": (330, 350, 0),
    "2008_000004": (71, 96, 3),
}
TEST = {"2009_000001": (96, 128, 4), "2009_000002": (96, 128, 0), "2009_000003": (71, 96, 1)}


def write_example(folder, name, height, width, fragments, seed=0):
    """Writes a bright box on noise, its outline cut into `fragments`. Returns the annotation."""
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 60, (height, width, 3), dtype=np.uint8)
    boundary, theta = np.zeros((height, width), bool), np.zeros((height, width))
    if fragments:
        top, left = (rng.integers(side // 8, side // 3) for side in (height, width))
        bottom, right = top + height // 2, left + width // 2
        rows, columns = slice(top, bottom + 1), slice(left, right + 1)
        image[rows, columns] += rng.integers(120, 190, 3, dtype=np.uint8)
        for side, inward in [
            ((top, columns), (0.0, 1.0)),
            ((bottom, columns), (0.0, -1.0)),
            ((rows, left), (1.0, 0.0)),
            ((rows, right), (-1.0, 0.0)),
        ]:
            boundary[side], theta[side] = True, orientation.from_normal(*inward)
    cells = np.empty((fragments, 1), object)
    indices = np.flatnonzero(boundary.T) + 1.0  # MATLAB counts down the columns, from 1
    for number in range(fragments):
        cells[number, 0] = np.array_split(indices, fragments)[number][:, None]
    info = {
        "imsize": np.array([height, width], float),
        "ne": float(fragments),
        "OrientMap": theta,
        "edges": {"indices": cells},
    }
    for part in ("JPEGImages", "Data"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(folder / "JPEGImages" / f"{name}.jpg", quality=90)
    scipy.io.savemat(folder / "Data" / f"{name}.mat", {"bndinfo_pascal": info}, do_compression=True)
    return Annotation(boundary, theta.astype(np.float32))


def write_piod(folder):
    """Writes TRAIN and TEST into `folder`, and returns each id's annotation."""
    truth = {
        name: write_example(folder, name, *shape, seed=seed)
        for seed, (name, shape) in enumerate((TRAIN | TEST).items())
    }
    (folder / "val_doc_2010.txt").write_text("\n".join(TEST) + "\n")
    return truth
