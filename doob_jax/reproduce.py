"""The experiments of Wang et al. 2018, with its tables beside ours."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from doob_jax import main
from doob_jax.outputs import OutputFolder, write_text

Scores = tuple[float, float, float]  # ODS, OIS, AP


class Published(NamedTuple):
    """A row of the paper's Table 3 (occlusion) and Table 4 (boundary)."""

    occlusion: Scores
    boundary: Scores


VARIANTS = {
    "_no_attention": "DOOBNet (w/o AL)",
    "_no_multi_level": "DOOBNet (w/o MLF)",
    "_vgg16": "DOOBNet (VGG16)",
    "_focal": "DOOBNet (FL)",
    "": "DOOBNet",
}
PUBLISHED = {
    "piod_no_attention": Published((0.624, 0.636, 0.611), (0.655, 0.669, 0.646)),
    "piod_no_multi_level": Published((0.607, 0.617, 0.568), (0.634, 0.643, 0.600)),
    "piod_vgg16": Published((0.672, 0.683, 0.663), (0.705, 0.717, 0.706)),
    "piod_focal": Published((0.652, 0.661, 0.631), (0.673, 0.683, 0.659)),
    "piod": Published((0.702, 0.712, 0.683), (0.736, 0.746, 0.723)),
    "bsds_no_attention": Published((0.510, 0.528, 0.487), (0.549, 0.598, 0.552)),
    "bsds_no_multi_level": Published((0.443, 0.456, 0.324), (0.526, 0.541, 0.422)),
    "bsds_vgg16": Published((0.508, 0.523, 0.382), (0.600, 0.617, 0.476)),
    "bsds_focal": Published((0.536, 0.557, 0.510), (0.596, 0.621, 0.583)),
    "bsds": Published((0.555, 0.570, 0.440), (0.647, 0.668, 0.539)),
}
PANELS = {"piod": "a", "bsds": "b"}
# The ranges of the paper's search. With β = 1, γ has no effect.
SWEEP = [(1, 0.5), *itertools.product((2, 3, 4, 5), (0.2, 0.3, 0.5, 0.7))]


def ablations(data: str, out: Path, overrides: Sequence[str]) -> str:
    """Trains DOOBNet and its four ablations on "piod" or "bsds", and returns Tables 3 and 4."""
    for variant in reversed(VARIANTS):
        main.run(data + variant, out / (data + variant), [*overrides, "--config.eval.test=true"])
    tables = []
    for number, curve in enumerate(Published._fields, 3):
        rows = [
            [label, _ours(out / (data + v), curve), _cell(getattr(PUBLISHED[data + v], curve))]
            for v, label in VARIANTS.items()
        ]
        title = f"Table {number}{PANELS[data]}: {curve} ODS / OIS / AP on the test images"
        tables.append(_table(title, ["method", "this run", "published"], rows))
    return _kept(out / f"{data}_tables.md", "\n".join(tables), overrides)


def sweep(data: str, out: Path, overrides: Sequence[str]) -> str:
    """Trains at each β and γ, and returns Table 2. Being a search, it scores validation images."""
    rows = []
    for beta, gamma in SWEEP:
        workdir = out / f"{data}_beta{beta}_gamma{gamma}"
        point = [f"--config.loss.beta={beta}", f"--config.loss.gamma={gamma}"]
        main.run(f"{data}_sweep", workdir, [*overrides, *point])
        rows.append([str(beta), str(gamma), _ours(workdir / "validation", "boundary")])
    title = "Table 2: boundary ODS / OIS / AP on the validation images"
    return _kept(out / f"{data}_sweep.md", _table(title, ["β", "γ", "this run"], rows), overrides)


def _ours(result: Path, curve: str) -> str:
    metrics = json.loads((result / "metrics.json").read_text(encoding="utf-8"))[curve]
    return _cell((metrics["ods"], metrics["ois"], metrics["ap"]))


def _cell(scores: Scores) -> str:
    return " / ".join(f"{score:.3f}" for score in scores)


def _table(title: str, head: list[str], rows: list[list[str]]) -> str:
    from doob_jax.evaluation.tables import markdown

    return f"{title}\n\n{markdown([head, *rows])}\n"


def _kept(path: Path, tables: str, overrides: Sequence[str]) -> str:
    """Writes the tables with the overrides, so that a shortened run never passes for the recipe."""
    from doob_jax.data import provenance

    text = f"{tables}\nOverrides:\n\n    {' '.join(overrides) or 'none'}\n"
    group = provenance.tables_group(path.name)
    with OutputFolder(path.parent, wait=True) as out, out.replacing(group) as staging:
        write_text(staging / path.name, text)
    return text
