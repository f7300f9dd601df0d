"""Plots of the video experiment."""

import re
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from doob_jax.evaluation.scores import Curve
from doob_jax.evaluation.summary import Summary
from doob_jax.viz import curves


def plot_curves(methods: dict[str, Curve], path: Path) -> None:
    """Plots precision against recall. A feature set is labelled with the group that it adds."""
    summaries = [
        Summary(re.sub(r".*\+", "+ ", name), {"boundary": curve}, {})
        for name, curve in methods.items()
    ]
    curves.save(curves.plot(summaries, "boundary"), path)


def plot_windows(scores: dict[int, float], per_frame: float, path: Path) -> None:
    """Plots F1 against the length of temporal smoothing."""
    figure = Figure(figsize=(5, 3.5), dpi=150, layout="constrained")
    axes = figure.add_subplot(xlabel="window, in frames", ylabel="F1")
    axes.plot(list(scores), list(scores.values()), "o-", label="mean over the window")
    axes.axhline(per_frame, color="0.5", linestyle="--", label="every frame on its own")
    axes.legend()
    curves.save(figure, path)


def plot_importance(importance: dict[str, float], path: Path) -> None:
    """Plots a bar for each feature, named "<group>/<feature>", coloured by its group."""
    groups, names = zip(*(name.split("/") for name in importance), strict=True)
    colours = dict(zip(sorted(set(groups)), colormaps["tab10"](range(10)), strict=False))
    figure = Figure(figsize=(6, 6), dpi=150, layout="constrained")
    axes = figure.add_subplot(xlabel="rise in out-of-bag squared error when shuffled")
    axes.barh(names, list(importance.values()), color=[colours[group] for group in groups])
    axes.invert_yaxis()
    axes.legend(handles=[Patch(color=colour, label=group) for group, colour in colours.items()])
    curves.save(figure, path)
