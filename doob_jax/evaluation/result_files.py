"""A result's folder: JSON, CSV and the text files of the MATLAB benchmark."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from doob_jax.data import provenance
from doob_jax.data.files import check_version, list_files, reading
from doob_jax.errors import UserError
from doob_jax.evaluation import scores
from doob_jax.evaluation.result import Result
from doob_jax.evaluation.scores import Curve
from doob_jax.evaluation.summary import Summary
from doob_jax.evaluation.tables import write_csv
from doob_jax.outputs import OutputFolder, write_text

FORMAT_VERSION = 1
# How DOOBNet's benchmark ends each curve's text files. The Berkeley benchmark's have no ending.
ENDINGS = {"boundary": "e", "occlusion": "poc", "occlusion_strict": "strict", "accuracy": "aoc"}
_CURVE_FILE = re.compile(rf"eval_bdry_thr(?:(?:_.+)?_({'|'.join(ENDINGS.values())}))?\.txt")


def write_result(result: Result, folder: Path | str) -> None:
    """Writes the scores into `folder`, in place of an earlier result but of no other file."""
    out = OutputFolder(Path(folder), wait=True, option="folder")
    with out, out.replacing(provenance.RESULT, score_files()) as staging:
        write_scores(result, staging)


def score_files(folder: str = "") -> list[str]:
    """Returns every name that `write_scores` may use. Another tool's would pass for our curves."""
    texts = (path.name for curve in (None, *ENDINGS) for path in _text_files(Path(), curve))
    return [Path(folder, name).as_posix() for name in ("metrics.json", "per_image.csv", *texts)]


def write_scores(result: Result, folder: Path) -> None:
    """Writes the JSON, CSV and text files into an empty folder."""
    metrics = {**Summary.of(result, "").metrics, "version": FORMAT_VERSION}
    for name in result.curves:
        _write_text_files(result, name, _text_files(folder, name if result.oriented else None))
    head = [f"{curve}_{field}" for curve in result.scored for field in scores.Point._fields]
    rows = zip(result.names, *map(result.per_image, result.scored), strict=True)
    body = [[name, *(value for point in points for value in point)] for name, *points in rows]
    write_csv(folder / "per_image.csv", [["image", *head], *body])
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")


def read_summary(folder: Path, name: str) -> Summary:
    """Reads a result of ours, one from the MATLAB benchmarks, or the file `NAME_bdry_thr.txt`."""
    if folder.is_file():
        boundary, scored = _read_curve(folder)
        return Summary(name, {"boundary": boundary}, {"boundary": scored})
    curves, metrics = {}, {}
    for curve, path in curve_files(folder).items():
        curves[curve], metrics[curve] = _read_curve(path)
    if (path := folder / "metrics.json").exists():
        with reading(path):
            stored = json.loads(path.read_bytes())
            if "protocol" in stored and "version" in stored:  # or else it is another tool's
                check_version(stored["version"], FORMAT_VERSION)
                metrics.update(stored)
    return Summary(name, curves, metrics)


def _text_files(folder: Path, curve: str | None) -> list[Path]:
    """Returns the files of the totals, of each threshold and of each image."""
    ending = f"_occ_{ENDINGS[curve]}" if curve else ""
    return [folder / f"eval_bdry{kind}{ending}.txt" for kind in ("", "_thr", "_img")]


def _write_text_files(result: Result, name: str, paths: list[Path]) -> None:
    curve = result.curves[name]
    recall, precision = scores.rates(scores.at_best_thresholds(result.counts, name).sum(0), name)
    ois = np.concatenate([recall, precision, scores.f_measure(recall, precision)])
    tables: list[Iterable[Iterable[float]]] = [
        [[*curve.best(), *ois, curve.average_precision()]],
        zip(*curve, scores.f_measure(curve.recall, curve.precision), strict=True),
        ([row, *point] for row, point in enumerate(result.per_image(name), start=1)),
    ]
    for path, rows in zip(paths, tables, strict=True):
        write_text(path, "".join(" ".join(f"{x:10g}" for x in row) + "\n" for row in rows))


def curve_files(folder: Path) -> dict[str, Path]:
    """Returns the file of thresholds, recall and precision for each curve that `folder` has."""
    by_ending: dict[str | None, Path] = {}
    for path in list_files(folder, {".txt"}):
        named = _CURVE_FILE.fullmatch(path.name)
        if named and (first := by_ending.setdefault(named[1], path)) != path:
            raise UserError(f"{folder}: {first.name} and {path.name} give the same curve; keep one")
    if None in by_ending:
        by_ending.setdefault(ENDINGS["boundary"], by_ending[None])
    return {curve: by_ending[ending] for curve, ending in ENDINGS.items() if ending in by_ending}


def _read_curve(path: Path) -> tuple[Curve, dict[str, float]]:
    """Returns a curve and its scores, which are those of the file of totals if that is there."""
    table = _read_numbers(path, 3)
    if table.shape[1] == 3 and np.allclose(scores.f_measure(*table.T[:2]), table[:, 2], atol=2e-3):
        table = np.column_stack([np.linspace(0, 1, len(table) + 2)[1:-1], table])  # R, P and F
    curve = Curve(*table[np.argsort(table[:, 0], kind="stable"), :3].T)
    head, _, tail = path.name.rpartition("bdry_thr")
    if not (totals := path.with_name(f"{head}bdry{tail}")).exists():
        return curve, {"ods": curve.best().f, "ap": curve.average_precision()}
    row = _read_numbers(totals, 7)[0]
    ods, ois, ap = row[
        [2, 5, 6] if len(row) == 7 else [3, 6, 7]
    ].tolist()  # 8 start with a threshold
    return curve, {"ods": ods, "ois": ois, "ap": ap}


def _read_numbers(path: Path, columns: int) -> np.ndarray:
    """Returns rows of `columns` numbers, or of one more."""
    with reading(path):
        lines = path.read_text(encoding="utf-8-sig").strip().splitlines()
        table = np.loadtxt(lines, ndmin=2)[:, : columns + 1] if lines else np.empty((0, 0))
        if table.shape[1] < columns or not ((table >= 0) & (table <= 1)).all():
            raise UserError(f"needs rows that start with {columns} or more numbers from 0 to 1")
        return table
