"""A result's folder: JSON, CSV and the text files of the MATLAB benchmark."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from doob_jax.data.files import write_text
from doob_jax.evaluation import scores
from doob_jax.evaluation.result import FORMAT_VERSION, Result

# How the text files of each curve end. The Berkeley benchmark's have no ending.
ENDINGS = {
    "boundary": "_e",
    "occlusion": "_poc",
    "occlusion_strict": "_strict",
    "accuracy": "_aoc",
}


def write_result(result: Result, folder: Path) -> None:
    """Writes the scores into `folder`. `metrics.json` comes last, so it marks a whole result."""
    folder = Path(folder)
    (folder / "metrics.json").unlink(missing_ok=True)
    for ending in ("", *ENDINGS.values()):  # an earlier run's curves must not pass for ours
        for kind in ("", "_thr", "_img"):
            (folder / f"eval_bdry{kind}{ending}.txt").unlink(missing_ok=True)
    for curve in result.curves:
        _write_text_files(result, curve, folder)
    _write_per_image(result, folder / "per_image.csv")
    metrics = {**result.metrics(), "intervals": result.intervals, "version": FORMAT_VERSION}
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")


def _write_text_files(result: Result, name: str, folder: Path) -> None:
    def write(kind: str, rows: Iterable[Iterable[float]]) -> None:
        text = "".join(" ".join(f"{value:10g}" for value in row) + "\n" for row in rows)
        ending = ENDINGS[name] if result.oriented else ""
        write_text(folder / f"eval_bdry{kind}{ending}.txt", text)

    curve = result.curves[name]
    recall, precision = scores.rates(scores.at_best_thresholds(result.counts, name).sum(0), name)
    ois = np.concatenate([recall, precision, scores.f_measure(recall, precision)])
    write("", [[*curve.best(), *ois, curve.average_precision()]])
    write("_thr", zip(*curve, scores.f_measure(curve.recall, curve.precision), strict=True))
    write("_img", ([row, *point] for row, point in enumerate(result.per_image(name), start=1)))


def _write_per_image(result: Result, path: Path) -> None:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    fields = scores.Point._fields
    table.writerow(["image", *(f"{curve}_{field}" for curve in result.scored for field in fields)])
    for name, *points in zip(result.names, *map(result.per_image, result.scored), strict=True):
        if name.lstrip().startswith(("=", "+", "-", "@")):  # a spreadsheet would run it
            name = f"'{name}"
        table.writerow([name, *(round(value, 6) for point in points for value in point)])
    write_text(path, text.getvalue())
