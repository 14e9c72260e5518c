"""A run's tables as CSV and LaTeX. Text stays text in a spreadsheet and in TeX."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from cfxkit.report.grids import Grid
from cfxkit.results import Comparison, Explanation, Run

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_TEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "†": r"\dag{}",
    **{chr(code): " " for code in range(32)},
}


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def as_latex(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A `tabular` for the package booktabs."""
    table = str.maketrans(_TEX)
    first, *rest = (" & ".join(cell.translate(table) for cell in row) + r" \\" for row in (header, *rows))
    opening = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    return "\n".join([opening, r"\toprule", first, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}", ""])


def grid_files(grid: Grid) -> dict[str, str]:
    """The CSV has a row for each cell, with unrounded numbers; the LaTeX is laid out like the page."""
    cells = [
        (name, column, cell)
        for name, row in grid.rows.items()
        for column, cell in zip(grid.columns, row, strict=True)
    ]
    long = [[column, name, *cell.numbers, cell.mark] for name, column, cell in cells if cell.numbers]
    wide = [
        [name, *(cell.value + cell.mark + (f" ({cell.interval})" if cell.interval else "") for cell in row)]
        for name, row in grid.rows.items()
    ]
    return {
        f"{grid.name}.csv": as_csv([*grid.axes, "value", "low", "high", "n", "mark"], long),
        f"{grid.name}.tex": as_latex(["", *grid.columns], wide),
    }


def comparisons_csv(comparisons: Sequence[Comparison]) -> str:
    return as_csv(list(attrs.fields_dict(Comparison)), map(attrs.astuple, comparisons))


def explanations_csv(run: Run) -> str:
    header = ["method", "user", "cohort", "status", "evidence", "holds", "size", "text"]
    rows = (
        [
            *(row.method, row.user, row.cohort, row.status),
            *(
                (row.evidence, row.holds, len(row.removed))
                if isinstance(row, Explanation)
                else ("", "", len(row.reasons))
            ),
            row.text,
        ]
        for row in run.explanations
    )
    return as_csv(header, rows)
