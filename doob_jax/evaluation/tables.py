"""Tables as CSV, Markdown and LaTeX, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from doob_jax.outputs import write_text

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # after a line's end they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def write_csv(path: Path, rows: Iterable[Sequence[str | float | None]]) -> None:
    """Writes rows. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def cell(value: str | float | None) -> str | float | None:
        if isinstance(value, str):
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return value and round(value, 6)

    text = io.StringIO()
    csv.writer(text).writerows([cell(value) for value in row] for row in rows)
    write_text(path, text.getvalue().replace("\r\n", "\n"))


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Returns a table whose first row is its head, aligned so that it reads in a terminal too."""

    def escape(cell: str) -> str:
        return re.sub(r"[\\`*<>\[\]|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(cell))

    cells = [[escape(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def latex(rows: Sequence[Sequence[Any]], highlights: Collection[str] = ()) -> str:
    """Returns a `tabular` of names and scores under a head. Each column's best is bold."""
    head, *body = rows
    best = [max(round(x or 0, 3) for x in column) for column in [*zip(*body, strict=True)][1:]]

    def line(name: str, *scores: float | None) -> str:
        cells = [_bold(_printable(name).translate(_LATEX), name in highlights)]
        for score, top in zip(scores, best, strict=True):
            cells.append("--" if score is None else _bold(f"{score:.3f}", round(score, 3) == top))
        return " & ".join(cells) + r" \\"

    lines = [" & ".join(head) + r" \\", r"\hline", *(line(*row) for row in body)]
    columns = "l" + "c" * len(best)
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", *lines, r"\hline", "\\end{tabular}\n"]
    )


def _bold(text: str, is_bold: bool) -> str:
    return rf"\textbf{{{text}}}" if is_bold else text


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
