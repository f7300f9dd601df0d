"""Tables as CSV and as Markdown, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from doob_jax.outputs import write_text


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
        printable = "".join(char if char.isprintable() else " " for char in cell)
        return re.sub(r"[\\`*<>\[\]|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable)

    cells = [[escape(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
