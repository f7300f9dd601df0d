"""Precision–recall plots in the field's style, with lines of equal F."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doob_jax.evaluation.summary import Summary
from doob_jax.outputs import atomic_path

# Each curve's title, and the names of its axes.
PLOTS = {
    "boundary": ("Boundary precision and recall", "recall", "precision"),
    "occlusion": ("Occlusion precision and recall (OPR)", "boundary recall", "occlusion precision"),
    "occlusion_strict": ("Strict occlusion", "occlusion recall", "occlusion precision"),
    "accuracy": ("Orientation accuracy (AOR)", "boundary recall", "orientation accuracy"),
}
_MIN_RECALL = 0.005  # precision below this rests on a handful of pixels
_MAX_LABEL = 40
_DASHES = ("-", "--", "-.", ":")


def write_plots(
    summaries: Sequence[Summary], folder: Path, suffixes: Sequence[str] = (".png",)
) -> list[Path]:
    """Writes a plot of each curve that any summary has, and returns the files."""
    written = []
    for curve in PLOTS:
        if any(curve in summary.curves for summary in summaries):
            figure = plot(summaries, curve)
            written += [save(figure, folder / f"{curve}_curve{suffix}") for suffix in suffixes]
    return written


def save(figure: Figure, path: Path) -> Path:
    """Writes a figure atomically, and returns `path`."""
    with atomic_path(path) as partial:
        figure.savefig(partial)
    return path


def plot(summaries: Sequence[Summary], curve: str) -> Figure:
    """Returns one curve of every summary that has it. A method has one colour in all plots."""
    figure = Figure(figsize=(5, 5), dpi=150)
    axes = figure.add_axes((0.12, 0.1, 0.83, 0.83))
    title, across, up = PLOTS[curve]
    ticks = np.linspace(0, 1, 6)
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=ticks, yticks=ticks, xlabel=across, ylabel=up)
    axes.set_title(title, y=1)
    axes.grid(color="0.93")
    _draw_iso_f(axes)

    entries = [(i, s.name, s.curves[curve]) for i, s in enumerate(summaries) if curve in s.curves]
    for index, name, points in sorted(entries, key=lambda entry: -entry[2].best().f):
        best, shown = points.best(), points.recall >= _MIN_RECALL
        colour = colormaps["tab10"](index % 10)
        name = name if len(name) <= _MAX_LABEL else f"…{name[1 - _MAX_LABEL :]}"
        axes.plot(
            points.recall[shown],
            points.precision[shown],
            _DASHES[index // 10 % len(_DASHES)],
            color=colour,
            linewidth=2,
            label=f"[F = {best.f:.3f}] {name}",
        )
        axes.plot(best.recall, best.precision, "o", color=colour, markersize=5, clip_on=False)
    for text in axes.legend(loc="lower left", fontsize=8, framealpha=0.9).get_texts():
        text.set_parse_math(False)  # a name may hold dollar signs
    return figure


def _draw_iso_f(axes: Axes) -> None:
    for f in np.arange(1, 10) / 10:
        least = f / (2 - f)  # recall where precision is 1
        recall = np.geomspace(least, 1, 100)
        axes.plot(recall, f * recall / (2 * recall - f), color="#9cc99c", linewidth=0.6)
        axes.text(0.995, least + 0.008, f"F = {f:.1f}", color="#4d8a4d", fontsize=6, ha="right")
