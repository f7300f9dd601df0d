"""Several results side by side."""

from collections.abc import Sequence
from pathlib import Path

from doob_jax.data.files import list_folders
from doob_jax.errors import UserError
from doob_jax.evaluation.pairing import label
from doob_jax.evaluation.result import SUMMARIES
from doob_jax.evaluation.result_files import curve_files
from doob_jax.evaluation.scores import SCORED
from doob_jax.evaluation.summary import Summary, ranking
from doob_jax.evaluation.tables import markdown, write_csv
from doob_jax.outputs import write_text


def find_results(folders: Sequence[Path]) -> list[Path]:
    """Returns the folders that hold a result. One that holds none stands for those inside it."""
    found = []
    for folder in folders:
        candidates = [folder] if curve_files(folder) else list_folders(folder)
        if not (inside := [each for each in candidates if curve_files(each)]):
            raise UserError(
                f"{folder}: holds no eval_bdry_thr*.txt, as `doob evaluate` and the MATLAB "
                "benchmarks write them"
            )
        found += inside
    return list({folder.resolve(): folder for folder in found}.values())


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
        return label(folder, depth)

    return [shortest(folder) for folder in folders]


def write_comparison(summaries: Sequence[Summary], folder: Path) -> str:
    """Writes `scores.csv` and `scores.md`, and returns the latter's text."""
    curves = [curve for curve in SCORED if any(curve in each.metrics for each in summaries)]
    columns = [(curve, kind) for curve in curves for kind in SUMMARIES]
    rows = [[each.name, *(each.score(*c) for c in columns), each.conditions] for each in summaries]
    write_csv(folder / "scores.csv", [["method", *map("_".join, columns), "conditions"], *rows])

    parts = [markdown(ranking(summaries, curve)) for curve in curves]
    recorded = [[each.name, each.conditions] for each in summaries if each.conditions]
    if len({conditions for _, conditions in recorded}) > 1:
        parts.append("These were scored under different conditions, so they are not comparable:")
        parts.append(markdown([["", "conditions"], *recorded]))
    text = "\n\n".join(parts) + "\n"
    write_text(folder / "scores.md", text)
    return text
