"""An evaluation as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image

from doob_jax.data.images import read_image
from doob_jax.errors import UserError
from doob_jax.evaluation.outcomes import Outcome, find_outcomes
from doob_jax.evaluation.pairing import Case
from doob_jax.evaluation.protocols import Protocol
from doob_jax.evaluation.result import Result
from doob_jax.evaluation.scores import Point
from doob_jax.evaluation.summary import Summary
from doob_jax.outputs import write_text
from doob_jax.viz.mistakes import COLOURS, draw_mistakes

SHOWN = 4  # of the worst images, and of the best

_MEANINGS = {
    Outcome.CORRECT: "correct",
    Outcome.WRONG_SIDE: "found, but with the wrong side in front",
    Outcome.MISSED: "missed",
    Outcome.FALSE: "false",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 1100px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em 1.5em .25em 0; text-align: left; border-bottom: 1px solid #ddd }
figure { display: inline-block; vertical-align: top; width: 48%; min-width: 300px;
  margin: .5em .5% }
img { max-width: 100%; max-height: 520px }
.key { display: inline-block; width: 1.4em; height: .5em; margin: 0 .4em .1em 1em }
"""


def write_report(
    path: Path,
    result: Result,
    summary: Summary,
    plots: Sequence[Path],
    cases: Sequence[Case],
    photos: Mapping[str, Path],
) -> None:
    """Writes the scores, the PNG `plots`, the worst and best images, and every image's scores."""
    by_name = {case.name: case for case in cases}

    def gallery(title: str, images: Sequence[tuple[str, Point]]) -> list[str]:
        figures = [
            _example(by_name[name], photos.get(name), point, result.protocol)
            for name, point in images
        ]
        return [f"<h2>{title}</h2>", _key(result.oriented), *figures] if figures else []

    ranked = result.ranked()
    worst = min(SHOWN, len(ranked) // 2)
    every = [[name, *(f"{value:.3f}" for value in point)] for name, point in ranked]
    parts = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(summary.name)}</title><style>{_STYLE}</style></head><body>",
        f"<h1>{escape(summary.name)}</h1>",
        f"<p>{summary.conditions}, {result.matcher} matcher.</p>",
        _table(summary.table()),
        "<p>In brackets: 95% intervals, from a bootstrap over the images.</p>" * (len(ranked) > 1),
        *(_figure(plot.read_bytes(), "png", plot.stem, "") for plot in plots),
        *gallery(f"Worst images by {result.headline} F", ranked[:worst]),
        *gallery(f"Best images by {result.headline} F", ranked[worst:][::-1][:SHOWN]),
        "<h2>All images</h2><details><summary>Each at its best threshold, worst first</summary>",
        _table([["image", "threshold", "recall", "precision", f"{result.headline} F"], *every]),
        "</details></body></html>\n",
    ]
    write_text(path, "\n".join(parts))


def _example(case: Case, photo_path: Path | None, point: Point, protocol: Protocol) -> str:
    problem = case.pose(protocol)
    outcomes = find_outcomes(problem, point.threshold, protocol.thin)
    caption = (
        f"{case.name}: F {point.f:.3f}, recall {point.recall:.3f}, "
        f"precision {point.precision:.3f}, at threshold {point.threshold:.2f}"
    )
    try:
        photo = read_image(photo_path) if photo_path else None
    except UserError as error:  # the photo is only a backdrop
        photo, caption = None, f"{caption}. No photo: {error}"
    judged = not np.isnan(problem.truth_theta).all()
    theta = problem.to_image(problem.theta) if judged and problem.theta is not None else None
    jpeg = io.BytesIO()
    picture = Image.fromarray(draw_mistakes(outcomes, theta, photo))
    picture.save(jpeg, "JPEG", quality=88, subsampling=0)
    return _figure(jpeg.getvalue(), "jpeg", case.name, caption)


def _key(oriented: bool) -> str:
    entries = [
        f'<span class="key" style="background: rgb{COLOURS[outcome]}"></span>{meaning}'
        for outcome, meaning in _MEANINGS.items()
        if oriented or outcome != Outcome.WRONG_SIDE
    ]
    return f"<p>{''.join(entries)}{'<br>The occluder is on an arrow’s left.' * oriented}</p>"


def _figure(picture: bytes, kind: str, name: str, caption: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
    return (
        f'<figure><img alt="{escape(name)}" src="{source}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def _table(rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"
