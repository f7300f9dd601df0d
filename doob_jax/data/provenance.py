"""Each command's group of output files, and knowing them by their content.

`outputs` keeps a record of what it writes. A folder of format 1, or one that was copied without its
hidden files, has none, and there the content must show that a file is ours.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from doob_jax.data import predictions, weights
from doob_jax.data.files import file_digest, reading
from doob_jax.data.images import read_map, read_stamp
from doob_jax.errors import UserError
from doob_jax.outputs import Group

_PLOT = re.compile(r"(boundary|occlusion|occlusion_strict|accuracy)_curve\.(png|pdf)")
_VIDEO_PLOTS = ("curves_features.png", "curves_systems.png", "window.png", "importance.png")

Found = tuple[str, list[Path]]


def prediction_group(name: str, stamp: str) -> Group:
    """Returns the group of one image's arrays, pictures and contours."""

    def recognise(folder: Path) -> Found:
        if not (source := read_stamp(arrows := folder / f"{name}.png")):
            return "", []
        arrays = _those(predictions.is_ours, folder / f"{name}.npz", folder / f"{name}.mat")

        def shows_the_arrays(path: Path) -> bool:
            maps = (predictions.read_prediction(each).boundary for each in arrays)
            return any(np.allclose(read_map(path), 255 * (1 - each), atol=1) for each in maps)

        def stamped(path: Path) -> bool:
            return read_stamp(path) == source

        def stamped_or(test: Callable[[Path], bool]) -> Callable[[Path], bool]:
            return lambda path: stamped(path) or test(path)  # format 1 has no stamp

        return source, [
            arrows,
            *arrays,
            *_those(stamped_or(shows_the_arrays), folder / f"boundary/{name}.png"),
            *_those(stamped_or(_like(arrows)), folder / f"relief/{name}.png"),
            *_those(_starts(rb'{"format_version": .*"occluder"'), folder / f"contours/{name}.json"),
            *_those(_starts(rb"<svg [^>]* data-format-version="), folder / f"contours/{name}.svg"),
            *(layers := _those(stamped, folder / f"layers/{name}.png")),
            *_those(_is_order, *(each.with_suffix(".json") for each in layers)),
            *_those(stamped, folder / f"layered/{name}.png"),
        ]

    return Group(f"prediction {name}", recognise, stamp)


def order_group(name: str, stamp: str) -> Group:
    """Returns the group of one image's depth order. With no record, it may have been edited."""
    return Group(f"order {name}", lambda folder: ("", []), stamp)


def label_group(name: str, stamp: str, photo: Path | None) -> Group:
    """Returns the group of one image's labels, its preview and the copy of its `photo`."""

    def has_our_version(path: Path) -> bool:
        import h5py

        with h5py.File(path, "r") as file:
            return "format_version" in file.attrs

    def recognise(folder: Path) -> Found:
        if not (source := read_stamp(preview := folder / "previews" / f"{name}.png")):
            return "", []
        found = [preview, *_those(has_our_version, folder / "labels" / f"{name}.h5")]
        if photo:
            copy = folder / "images" / f"{name}{photo.suffix}"
            found += _those(lambda path: file_digest(path) == file_digest(photo), copy)
        return source, found

    return Group(f"labels {name}", recognise, stamp)


def tables_group(name: str) -> Group:
    """Returns the group of one file of `doob reproduce`'s tables."""
    is_ours = _starts(rb"Table \d\w?: \w+ ODS / OIS / AP on the")
    return Group(f"tables {name}", lambda folder: ("", _those(is_ours, folder / name)))


def onnx_group(name: str) -> Group:
    """Returns the group of one exported model."""
    is_ours = _starts(rb".{,4}\x12\x08doob_jax")  # its producer's name
    return Group(f"onnx {name}", lambda folder: ("", _those(is_ours, folder / name)))


def _result(folder: Path) -> Found:
    scores = [] if _run_config(folder)[1] else list(_scores(folder))  # a run's are its own
    report = _those(_starts(rb"<!DOCTYPE html>.*font-variant-numeric"), folder / "report.html")
    return "", [*scores, *report, *_plots(folder, ".png")] if scores else []


def _comparison(folder: Path) -> Found:
    table = _those(_starts(rb"method,\w+_ods,[\w,]*,conditions\n"), folder / "scores.csv")
    text = _those(_starts(rb"\| (boundary|occlusion) +\| ODS +\| OIS"), folder / "scores.md")
    text += _those(_starts(rb"% \w+\n.begin.tabular"), folder / "scores.tex")
    return "", [*table, *text, *_plots(folder, ".png", ".pdf")] if table else []


def _video(folder: Path) -> Found:
    from doob_jax.data.video_files import VideoReader

    maps = sorted(folder.glob("boundaries/[0-9][0-9][0-9][0-9][0-9]*.png"))
    if not maps or _those(_like(maps[0], "L"), *maps) != maps:
        return "", []
    overlay = _those(lambda path: VideoReader(path).length == len(maps), folder / "overlay.mp4")
    arrays = _those(predictions.is_ours, *sorted(folder.glob("predictions/*")))
    # `doob predict` may have filled that folder too, but it leaves a picture beside each file.
    arrays = [each for each in arrays if not each.with_suffix(".png").exists()]
    return "", overlay and overlay + maps + arrays * (len(arrays) == len(maps))


def _run_config(folder: Path) -> Found:
    def is_config(path: Path) -> bool:
        return {"task", "data.source", "model.area"} <= _json(path).keys()

    return "", _those(is_config, folder / "config.json")


def _run_results(folder: Path) -> Found:
    if not _run_config(folder)[1]:
        return "", []
    found = _those(weights.kind_of, folder / weights.FILE_NAME)
    found += _scores(folder / "validation")
    found += _scores(folder / "validation" / "start")
    if test := list(_scores(folder)):
        found += test + _those(Path.is_file, folder / "test_ids.txt")
    if video := _those(
        lambda path: _json(path).keys() & {"stages", "sources"}, folder / "metrics.json"
    ):
        found += video + _those(_starts(rb"## (Feature sets|Held-out folds)"), folder / "tables.md")
        found += _those(_is_plot, *(folder / name for name in _VIDEO_PLOTS))
    return "", found


RESULT = Group("result", _result)
COMPARISON = Group("comparison", _comparison)
VIDEO = Group("video", _video)
RUN_CONFIG = Group("run config", _run_config)
RUN_RESULTS = Group("run results", _run_results)


def _scores(folder: Path) -> Iterator[Path]:
    """Yields `metrics.json`, if it is ours, and the tables that agree with it."""
    path = folder / "metrics.json"
    if not _those(lambda path: _json(path)["version"] and _json(path)["protocol"]["matcher"], path):
        return
    metrics = _json(path)
    yield path
    yield from _those(_starts(rb"image,boundary_threshold,"), folder / "per_image.csv")

    def agrees(curve: str | None, totals: Path) -> bool:
        row = np.loadtxt(totals)  # the accuracy curve has no score of its own
        return row.shape == (8,) and (curve is None or abs(row[3] - metrics[curve]["ods"]) < 1e-5)

    oriented = {"e": "boundary", "poc": "occlusion", "strict": "occlusion_strict", "aoc": None}
    endings = {f"_occ_{ending}": curve for ending, curve in oriented.items()}
    for ending, curve in (endings if "occlusion" in metrics else {"": "boundary"}).items():
        files = [folder / f"eval_bdry{kind}{ending}.txt" for kind in ("", "_thr", "_img")]
        if _those(functools.partial(agrees, curve), files[0]):
            yield from _those(Path.is_file, *files)


def _plots(folder: Path, *suffixes: str) -> list[Path]:
    named = (path for path in folder.glob("*_curve.*") if _PLOT.fullmatch(path.name))
    return _those(_is_plot, *(path for path in named if path.suffix in suffixes))


def _is_order(path: Path) -> bool:
    return {"format_version", "front_to_back", "pairs"} <= _json(path).keys()


def _is_plot(path: Path) -> bool:
    return b"Matplotlib" in path.read_bytes()


def _like(picture: Path, mode: str = "RGB") -> Callable[[Path], bool]:
    """Returns a test for a PNG of `picture`'s size, with no notes and the fastest compression."""

    def test(path: Path) -> bool:
        with Image.open(picture) as model, Image.open(path) as image:
            is_alike = (image.size, image.mode) == (model.size, mode)
        return is_alike and _starts(rb"\x89PNG.{33}IDAT.[\x00-\x3f]")(path)

    return test


def _starts(pattern: bytes) -> Callable[[Path], bool]:
    def test(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(2000), re.DOTALL))

    return test


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _those(test: Callable[[Path], object], *paths: Path) -> list[Path]:
    """Returns the files that pass a test. One that cannot be read is not ours."""

    def passes(path: Path) -> bool:
        try:
            with reading(path):
                return path.is_file() and bool(test(path))
        except UserError:
            return False

    return list(filter(passes, paths))
