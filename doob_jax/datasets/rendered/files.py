"""Rendered scenes on disk: stills as a `folder` data set, and clips as a `video` one."""

import dataclasses
import functools
import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from doob_jax.data.annotations import write_annotations
from doob_jax.data.images import write_png
from doob_jax.datasets.rendered.frames import Frame, render
from doob_jax.outputs import Group, OutputFolder, content_digest, write_bytes

VERSION = 4  # raise it when the same arguments give other scenes


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The arguments of `render` that a set's scenes share."""

    seed: int
    photos: Sequence[Path]
    frames: int
    size: tuple[int, int] | None

    @functools.cached_property
    def digest(self) -> str:
        """Differs wherever the scenes would."""
        parts = VERSION, self.seed, self.frames, self.size, [*map(content_digest, self.photos)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def write_scene(out: OutputFolder, recipe: Recipe, index: int) -> None:
    """Renders one scene into the folder, unless all of it is there."""
    name = f"scene{index:05}_seed{recipe.seed}"
    is_clip = recipe.frames > 1
    kinds = {"frames" if is_clip else "images": "jpg", "labels": "h5", "depth": "tif"}
    kinds |= {"objects": "png", "classes": "png"} | ({"flow": "tif"} if is_clip else {})
    names = [
        [
            f"{name}/{kind}/{time:05}.{end}" if is_clip else f"{kind}/{name}.{end}"
            for kind, end in kinds.items()
        ]
        for time in range(recipe.frames)
    ]
    group = Group(f"scene {name}", lambda folder: ("", []), recipe.digest)
    everything = [each for frame in names for each in frame]
    if out.holds(group, everything):
        return
    with out.replacing(group, everything) as staging:
        frames = render(recipe.seed, index, recipe.photos, recipe.frames, recipe.size)
        for frame, files in zip(frames, names, strict=True):
            _write_frame(frame, *(staging / each for each in files))


def _write_frame(
    frame: Frame,
    image: Path,
    labels: Path,
    depth: Path,
    objects: Path,
    classes: Path,
    flow: Path | None = None,
) -> None:
    write_bytes(image, frame.jpeg)
    write_annotations(labels, [frame.annotation])
    _write_floats(depth, frame.depth)
    write_png(objects, frame.objects)
    write_png(classes, frame.classes)
    if flow and frame.flow is not None:
        _write_floats(flow, frame.flow.transpose(2, 0, 1))


def _write_floats(path: Path, values: np.ndarray) -> None:
    tifffile.imwrite(content := io.BytesIO(), values, compression="zlib", predictor=True)
    write_bytes(path, content.getvalue())
