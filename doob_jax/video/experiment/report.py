"""Writes cross-validation's results as metrics.json, Markdown tables and plots."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from doob_jax.evaluation.tables import markdown
from doob_jax.outputs import write_text
from doob_jax.video.experiment.scoring import Tally, quotients
from doob_jax.video.experiment.validation import FULL, Results
from doob_jax.viz import video_plots

FORMAT_VERSION = 1
FILES = (
    "metrics.json",
    "tables.md",
    "curves_features.png",
    "curves_systems.png",
    "window.png",
    "importance.png",
)
_STAGES = {"unary": "unary", "per frame": "MRF, per frame", "smoothed": "MRF, smoothed"}
_COLUMNS = {
    "f1": "F1",
    "precision": "precision",
    "recall": "recall",
    "flicker": "flicker",
    "relative_flicker": "relative flicker",
    "ownership_accuracy": "right side in front",
    "ownership_flips": "side flips",
}
_PLOTTED_FEATURES = 25


def write_report(results: Results, protocol: dict[str, Any], folder: Path) -> str:
    """Writes the files into `folder`, and returns the tables."""
    pooled = {name: sum(folds.values(), Tally()) for name, folds in sorted(results.tallies.items())}
    methods: dict[str, dict[str, Any]] = {
        name: tally.summary()
        | {"f1_by_fold": {fold: t.summary()["f1"] for fold, t in results.tallies[name].items()}}
        for name, tally in pooled.items()
    }
    importance = {
        name: float(np.mean([fold[name] for fold in results.importances]))
        for name in results.importances[0]
    }
    importance = dict(sorted(importance.items(), key=lambda item: -item[1]))
    stages = quotients(results.ratios)
    metrics = {
        "format_version": FORMAT_VERSION,
        "methods": methods,
        "stages": stages,
        "importance": importance,
        "protocol": protocol,
    }
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")

    sets = sorted((n.removesuffix(", unary") for n in methods if n.endswith(", unary")), key=len)
    windows = dict(
        sorted((int(n.split()[1]), m["f1"]) for n, m in methods.items() if n.startswith("window "))
    )
    baselines = [name for name in methods if name.startswith(("gradient", "image model"))]
    systems = [*baselines, f"{sets[-1]}, smoothed", "refined", FULL, f"{FULL}, thinned"]
    groups = {name: value for name, value in importance.items() if "/" not in name}
    features = [item for item in importance.items() if "/" in item[0]][:_PLOTTED_FEATURES]
    stages["F1 of the best possible edgelets"] = methods["best possible edgelets"]["f1"]
    sections = {
        "Feature sets (F1)": _table(
            ["features", *_STAGES.values()],
            ([name, *(methods[f"{name}, {stage}"]["f1"] for stage in _STAGES)] for name in sets),
        ),
        "Systems": _table(
            ["method", *_COLUMNS.values()],
            ([name, *map(methods[name].get, _COLUMNS)] for name in systems),
        ),
        "Window length": _table(["frames", *map(str, windows)], [["F1", *windows.values()]]),
        "Folds (F1)": _table(
            ["method", *map(str, methods[FULL]["f1_by_fold"])],
            ([name, *methods[name]["f1_by_fold"].values()] for name in systems),
        ),
        "Stages": _table(["measure", "value"], stages.items()),
        "Out-of-bag importance": _table(["group", "rise in squared error"], groups.items()),
    }
    tables = "\n\n".join(f"## {title}\n\n{table}" for title, table in sections.items()) + "\n"
    write_text(folder / "tables.md", tables)

    ablations = [f"{name}, {stage}" for name in sets for stage in ("per frame", "smoothed")]
    for file, names in (("curves_features.png", ablations), ("curves_systems.png", systems)):
        video_plots.plot_curves({name: pooled[name].curve() for name in names}, folder / file)
    per_frame = methods[f"{sets[-1]}, per frame"]["f1"]
    video_plots.plot_windows(windows, per_frame, folder / "window.png")
    video_plots.plot_importance(dict(features), folder / "importance.png")
    return tables


def write_comparison(scores: dict[str, dict[str, dict[str, float]]], folder: Path) -> str:
    """Writes the scores of each source and method into `folder`, and returns their table."""
    metrics = {"format_version": FORMAT_VERSION, "sources": scores}
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
    write_text(folder / "tables.md", tables := f"## Held-out folds\n\n{comparison_table(scores)}\n")
    return tables


def comparison_table(scores: dict[str, dict[str, dict[str, float]]]) -> str:
    """Returns Markdown with a row for each source and method."""
    columns = {"boundary_ods": "boundary ODS", "occlusion_ods": "occlusion ODS"} | _COLUMNS
    rows = (
        [source, method, *map(own.get, columns)]
        for source, methods in scores.items()
        for method, own in methods.items()
    )
    return _table(["data", "method", *columns.values()], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return markdown([header, *([_cell(value) for value in row] for row in rows)])


def _cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:.{0 if value >= 100 else 1 if value >= 2 else 3 if value >= 0.1 else 4}f}"
