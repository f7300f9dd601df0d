"""An evaluation as one HTML page, with a picture of every image."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

import cv2
import numpy as np

from doob_jax.data.images import read_image
from doob_jax.errors import UserError
from doob_jax.evaluation.matching.problem import Problem
from doob_jax.evaluation.outcomes import Outcome, find_outcomes
from doob_jax.evaluation.result import Result
from doob_jax.evaluation.summary import Summary
from doob_jax.outputs import write_bytes, write_text
from doob_jax.viz.mistakes import COLOURS, draw_mistakes

PICTURES = "report_pictures"  # the folder for those of more than `_MOST_INLINE` images
_MOST_INLINE = 1000

_MEANINGS = {
    Outcome.CORRECT: "correct",
    Outcome.WRONG_SIDE: "wrong side in front",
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
.key { display: inline-block; width: 1.2em; height: .5em; margin: 0 .3em .1em 0 }
.legend { font-size: 13px; color: #555 } .legend span { margin-right: .9em; white-space: nowrap }
.images { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)) }
.images figure { width: auto; min-width: 0; margin: .6em }
#reverse:checked ~ .images figure { order: calc(-1 * var(--rank)) }
"""


class Report:
    """Gathers the pictures in `scratch`, on any threads, and then writes the page at `path`."""

    def __init__(
        self, path: Path, result: Result, photos: Mapping[str, Path], scratch: Path
    ) -> None:
        self._path, self._result, self._photos, self._scratch = path, result, photos, scratch
        self._ranked = result.ranked()
        self._ranks = {name: rank for rank, (name, _) in enumerate(self._ranked)}

    def draw(self, name: str, problem: Problem) -> None:
        """Adds an image's picture, at the threshold that is best for the data set."""
        rank = self._ranks[name]
        point, count = self._ranked[rank][1], len(self._ranked)
        outcomes = find_outcomes(problem, point.threshold, self._result.protocol.thin)
        caption = (
            f"{name}: F {point.f:.3f}, recall {point.recall:.3f}, precision {point.precision:.3f}"
        )
        if not len(problem.truth_theta):
            caption = f"{name}: has no true boundary"
        try:
            photo = read_image(self._photos[name]) if name in self._photos else None
        except UserError as error:  # the photo is only a backdrop
            photo, caption = None, f"{caption}. No photo: {error}"
        judged = problem.theta is not None and not np.isnan(problem.truth_theta).all()
        theta = problem.to_image(problem.theta) if judged and problem.theta is not None else None
        picture = draw_mistakes(outcomes, theta, photo, 960 if count <= 20 else 560)
        options = [cv2.IMWRITE_JPEG_QUALITY, 75]
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)[1].tobytes()
        source = _inline(jpeg, "jpeg") if count <= _MOST_INLINE else f"{PICTURES}/{rank}.jpg"
        if count > _MOST_INLINE:
            write_bytes(self._path.parent / source, jpeg)
        write_text(
            self._scratch / f"{rank}.html",
            f'<figure style="--rank: {rank}">'
            f'<img alt="{escape(name)}" loading="lazy" src="{source}">'
            f"<figcaption>{escape(caption)}{_legend(judged)}</figcaption></figure>",
        )

    def write(self, summary: Summary, plots: Sequence[Path]) -> None:
        """Writes the scores, the PNG `plots`, and the pictures in the order of their scores."""
        result, threshold = self._result, self._ranked[0][1].threshold
        parts = [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(summary.name)}</title><style>{_STYLE}</style></head><body>",
            f"<h1>{escape(summary.name)}</h1>",
            f"<p>{summary.conditions}, {result.matcher} matcher.</p>",
            _table(summary.table()),
            "<p>In brackets: 95% intervals, from a bootstrap over the images.</p>"
            * (len(result.names) > 1),
            *map(_plot, plots),
            f"<h2>Every image, by {result.headline} F</h2>",
            f"<p>All are at threshold {threshold:.3g}, the best for the data set.",
            "The occluder is on an arrow’s left." * result.oriented,
            '</p><input type="checkbox" id="reverse"> <label for="reverse">Best first</label>',
            '<div class="images">',
        ]
        write_text(self._path, "\n".join(parts))
        with self._path.open("ab") as page:
            for rank in range(len(self._ranked)):
                page.write(b"\n" + (self._scratch / f"{rank}.html").read_bytes())
            page.write(b"\n</div></body></html>\n")


def _plot(path: Path) -> str:
    return f'<figure><img alt="{path.stem}" src="{_inline(path.read_bytes(), "png")}"></figure>'


def _legend(oriented: bool) -> str:
    entries = [
        f'<span><i class="key" style="background: rgb{COLOURS[outcome]}"></i>{meaning}</span> '
        for outcome, meaning in _MEANINGS.items()
        if oriented or outcome != Outcome.WRONG_SIDE
    ]
    return f'<div class="legend">{"".join(entries)}</div>'


def _inline(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"
