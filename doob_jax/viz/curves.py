"""Precision–recall plots in the field's style, with lines of equal F."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from doob_jax.evaluation.scores import Point
from doob_jax.evaluation.summary import Summary, by_ods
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
_COLOURS = ("C0", "C1", "C2", "C4", "C5", "C6", "C8", "C9", "0.35")  # red is for a highlight
_HIGHLIGHTS = ("#d62728", "black", "#7a0177")
_HUMAN = Point(0, 0.7235, 0.9014, 0.803)  # on BSDS500, as its benchmark plots it
_LEGEND_ROWS = 28


class Look(NamedTuple):
    """How curves are shown."""

    highlights: Collection[str] = ()  # names that stand out
    limits: Sequence[float] = (0, 1, 0, 1)  # of recall, and then of precision
    human: bool = False  # whether to mark people's score on BSDS500


def write_plots(
    summaries: Sequence[Summary],
    folder: Path,
    suffixes: Sequence[str] = (".png",),
    look: Look = Look(),  # noqa: B008 (it is immutable)
) -> list[Path]:
    """Writes a plot of each curve that any summary has, and returns the files."""
    written = []
    for curve in PLOTS:
        if any(curve in summary.curves for summary in summaries):
            figure = plot(summaries, curve, look)
            written += [save(figure, folder / f"{curve}_curve{suffix}") for suffix in suffixes]
    return written


def save(figure: Figure, path: Path) -> Path:
    """Writes a figure atomically, with any legend beside it, and returns `path`."""
    # Publishers refuse the Type 3 fonts that PDF files would have.
    with atomic_path(path) as partial, rc_context({"pdf.fonttype": 42}):
        figure.savefig(partial, bbox_inches="tight" if figure.legends else None)
    return path


def plot(summaries: Sequence[Summary], curve: str, look: Look = Look()) -> Figure:  # noqa: B008
    """Returns one curve of every summary that has it. A method has one style in all plots."""
    figure = Figure(figsize=(5, 5), dpi=150)
    axes = figure.add_axes((0.12, 0.1, 0.83, 0.83))
    title, across, up = PLOTS[curve]
    axes.set(xlim=look.limits[:2], ylim=look.limits[2:], xlabel=across, ylabel=up)
    axes.set_title(title, y=1)
    axes.grid(color="0.93")
    _draw_iso_f(axes)

    styles = _styles(summaries, look.highlights)
    entries: list[tuple[float, str, Line2D]] = []
    for summary in by_ods(summaries, curve):
        points, style = summary.curves[curve], styles[summary.name]
        best, shown = points.best(), points.recall >= _MIN_RECALL
        (line,) = axes.plot(points.recall[shown], points.precision[shown], **style)
        if summary.name in look.highlights or len(summaries) <= len(_COLOURS):
            axes.plot(
                best.recall, best.precision, "o", color=style["color"], markersize=5, zorder=4
            )
        entries.append((summary.ods(curve), summary.name, line))
    if look.human and curve == "boundary":
        (dot,) = axes.plot(
            _HUMAN.recall, _HUMAN.precision, "o", color="green", markersize=7, zorder=5
        )
        entries.append((_HUMAN.f, "Human", dot))
    entries.sort(key=lambda entry: -entry[0])

    labels = [
        f"[F = {f:.3f}] " + (name if len(name) <= _MAX_LABEL else f"…{name[1 - _MAX_LABEL :]}")
        for f, name, _ in entries
    ]
    lines = [line for *_, line in entries]
    if len(entries) == 1:
        legend = axes.legend(lines, labels, loc="lower left", fontsize=8, framealpha=0.9)
    else:
        place: dict[str, Any] = {
            "loc": "upper left",
            "bbox_to_anchor": (0.96, 0.93),
            "borderaxespad": 0,
        }
        columns = -(-len(entries) // _LEGEND_ROWS)
        legend = figure.legend(
            lines,
            labels,
            fontsize=7.5,
            ncols=columns,
            frameon=False,
            handlelength=2.6,
            labelspacing=0.42,
            **place,
        )
    for text, (_, name, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(parse_math=False, fontweight="bold" if name in look.highlights else "normal")
    return figure


def _styles(summaries: Sequence[Summary], highlights: Collection[str]) -> dict[str, dict[str, Any]]:
    """Gives styles in the order of the legend, so that neighbours differ."""
    ranked = dict.fromkeys(each.name for curve in PLOTS for each in by_ods(summaries, curve))
    width = 2.0 if len(ranked) <= len(_COLOURS) else 1.1
    usual = (
        {"color": colour, "linestyle": dashes, "linewidth": width}
        for dashes, colour in itertools.cycle(itertools.product(_DASHES, _COLOURS))
    )
    bold = ({"color": each, "linewidth": 2.8, "zorder": 3} for each in itertools.cycle(_HIGHLIGHTS))
    return {name: next(bold if name in highlights else usual) for name in ranked}


def _draw_iso_f(axes: Axes) -> None:
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    for f in np.arange(1, 10) / 10:
        recall = np.geomspace(f / (2 - f), 1, 100)  # from where precision is 1
        axes.plot(recall, f * recall / (2 * recall - f), color="#9cc99c", linewidth=0.6)
        if 2 * right > f and bottom < (end := f * right / (2 * right - f)) < top:
            x, y = right - 0.005 * (right - left), end + 0.008 * (top - bottom)
            axes.text(x, y, f"F = {f:.1f}", color="#4d8a4d", fontsize=6, ha="right")
