"""Several results side by side."""

import re
from collections.abc import Sequence
from pathlib import Path

from doob_jax.data.files import list_files, list_folders
from doob_jax.errors import UserError
from doob_jax.evaluation.pairing import label
from doob_jax.evaluation.result import SUMMARIES
from doob_jax.evaluation.result_files import curve_files
from doob_jax.evaluation.scores import SCORED
from doob_jax.evaluation.summary import Summary, by_ods, ranking
from doob_jax.evaluation.tables import latex, markdown, write_csv
from doob_jax.outputs import write_text

_NAMED = "_bdry_thr.txt"  # the field passes curves round as NAME_bdry_thr.txt and NAME_bdry.txt
# Published ODS on BSDS500, by which such files are known to be of that data set.
_ON_BSDS500 = {"HED": 0.788, "SE": 0.743, "gPb-UCM": 0.729, "Canny": 0.611}
_BSDS500_TEST_IMAGES = 200


def find_results(paths: Sequence[Path]) -> list[Path]:
    """Returns the results' folders and curve files. Another folder stands for those inside it."""
    found = []
    for path in paths:
        if path.is_file():
            inside = [path.with_name(re.sub(r"_bdry\.txt$", _NAMED, path.name))]
            inside = [each for each in inside if each.name.endswith(_NAMED) and each.is_file()]
        elif curve_files(path):
            inside = [path, *_named_curves(path)]
        else:
            inside = [*_named_curves(path), *filter(curve_files, list_folders(path))]
        if not inside:
            raise UserError(
                f"{path}: holds no eval_bdry_thr*.txt, as `doob evaluate` and the MATLAB "
                f"benchmarks write them, nor NAME{_NAMED}"
            )
        found += inside
    return list({path.resolve(): path for path in found}.values())


def _named_curves(folder: Path) -> list[Path]:
    files = list_files(folder, {".txt"})
    return [path for path in files if path.name.endswith(_NAMED) and path.name != f"eval{_NAMED}"]


def is_bsds500(summaries: Sequence[Summary]) -> bool:
    """Returns whether the results seem to be of BSDS500's test images."""
    return any(
        (each.metrics["protocol"]["name"], each.metrics["images"]) == ("bsds", _BSDS500_TEST_IMAGES)
        if each.is_ours
        else round(each.score("boundary", "ods") or 0, 3) == _ON_BSDS500.get(each.name)
        for each in summaries
    )


def choose_highlights(summaries: Sequence[Summary], names: Sequence[str] | None) -> set[str]:
    """Returns the given `names`, or else those of our results where they stand among others'."""
    known = [each.name for each in summaries]
    if unknown := [name for name in names or () if name not in known]:
        raise UserError(f"--highlight {unknown[0]}: the results are named {', '.join(known)}")
    own = {each.name for each in summaries if each.is_ours}
    return set(names) if names is not None else own if len(own) < len(known) else set()


def name_results(folders: Sequence[Path], names: Sequence[str] | None = None) -> list[str]:
    """Returns the given `names`, or else as much of each path's end as tells it from the others."""
    if names:
        if not len(set(names)) == len(names) == len(folders):
            raise UserError(f"--names needs {len(folders)} different names, one for each result")
        return list(names)

    def shortest(folder: Path) -> str:
        depth = 1
        while sum(label(other, depth) == label(folder, depth) for other in folders) > 1:
            depth += 1
        return label(folder, depth).removesuffix(_NAMED)

    return [shortest(folder) for folder in folders]


def write_comparison(summaries: Sequence[Summary], folder: Path, highlights: set[str]) -> str:
    """Writes `scores.csv`, `scores.tex` and `scores.md`, and returns the last one's text."""
    curves = [curve for curve in SCORED if any(curve in each.metrics for each in summaries)]
    columns = [(curve, kind) for curve in curves for kind in SUMMARIES]
    rows = [[each.name, *(each.score(*c) for c in columns), each.conditions] for each in summaries]
    write_csv(folder / "scores.csv", [["method", *map("_".join, columns), "conditions"], *rows])

    tables = []
    for curve in curves:
        rows = [
            [each.name, *(each.score(curve, kind) for kind in SUMMARIES)]
            for each in by_ods(summaries, curve)
        ]
        tables.append(
            f"% {curve}\n{latex([['Method', *map(str.upper, SUMMARIES)], *rows], highlights)}"
        )
    write_text(folder / "scores.tex", "\n".join(tables))

    parts = [markdown(ranking(summaries, curve)) for curve in curves]
    recorded = [[each.name, each.conditions] for each in summaries if each.conditions]
    if len({each.basis for each in summaries if each.is_ours}) > 1:
        parts.append("These were scored under different conditions, so they are not comparable:")
        parts.append(markdown([["", "conditions"], *recorded]))
    text = "\n\n".join(parts) + "\n"
    write_text(folder / "scores.md", text)
    return text
