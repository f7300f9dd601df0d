"""A labelled image, as every data set yields it."""

from typing import NamedTuple

import numpy as np

from doob_jax.data.annotations import Annotation


class Example(NamedTuple):
    """An image with all its annotations, each at the image's size."""

    id: str
    image: np.ndarray  # uint8 RGB [H, W, 3]
    annotations: list[Annotation]
