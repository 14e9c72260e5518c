"""A run's tables as CSV and LaTeX. Text stays text in a spreadsheet and in TeX."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import msgspec

from cfxkit.data.dataset import Dataset
from cfxkit.report.grids import Cell, Grid, defined_tests
from cfxkit.results.records import Comparison, Explanation, ReasonExplanation, Run

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_EXPLANATION_COLUMNS = ["method", "user", "cohort", "status", "evidence", "holds", "size", "text"]
_SET_COLUMNS = [
    *("rank", "recommended", "recommended_title", "aim", "removed", "removed_titles", "importance", "added"),
    *("replacement", "leave_top", "leaving", "rank_without", "rank_alone", "enough", "thin", "cited"),
]
_REASON_COLUMNS = ["reasons", "ranking"]
_TEX_COLUMNS = 4
_LONGEST_TEX_WORD = 11
_TEX_FRAGMENT = re.compile(r"[^\W_]{1,8}[\W_]?|.")
"""A longer word may break after a punctuation mark, or after eight letters."""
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


def as_latex(grid: Grid) -> str:
    """The title, one or more `tabular`s that together hold the grid, and a key. It needs booktabs.

    Widths are shares of the line, so the tables fit whatever page or column they are put in.
    """
    lines = [
        r"\begingroup\footnotesize\setlength{\tabcolsep}{2pt}\setlength{\parindent}{0pt}\raggedright",
        rf"\textbf{{{_breakable(grid.title)}}}\par\nopagebreak\smallskip",
    ]
    for piece in grid.pieces(_TEX_COLUMNS):
        lines += _tabular(piece)
    lines += [rf"{_breakable(note)}\par" for note in grid.key]
    for name, meaning in grid.meanings.items():
        lines.append(rf"\textbf{{{_breakable(name)}}}: {_breakable(meaning.text)}\par")
    return "\n".join([*lines, r"\endgroup", ""])


def escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_TEX))


def _tabular(grid: Grid) -> list[str]:
    share = min(0.24, 0.69 / len(grid.columns))

    def box(text: str, small: str = "", side: str = "t") -> str:
        return rf"\parbox[{side}]{{{share:.3f}\linewidth}}{{\raggedleft {_two_lines(text, small)}}}"

    def cell_box(cell: Cell) -> str:
        return box(escape_latex(cell.value + cell.mark), cell.interval)

    header = [box(_breakable(column), side="b") for column in grid.columns]
    lines = [
        rf"\begin{{tabular}}{{@{{}}l{'r' * len(grid.columns)}@{{}}}}",
        r"\toprule",
        " & ".join(["", *header]) + r" \\",
        r"\midrule",
    ]
    for name, cells in grid.rows.items():
        heading = _two_lines(_breakable(name), grid.direction(name))
        first = rf"\parbox[t]{{0.23\linewidth}}{{\raggedright {heading}}}"
        lines.append(" & ".join([first, *map(cell_box, cells)]) + r" \\")
    return [*lines, r"\bottomrule", r"\end{tabular}\par\medskip"]


def _two_lines(latex: str, small: str) -> str:
    if not small:
        return rf"\strut {latex}\strut"
    return rf"\strut {latex}\par\scriptsize {escape_latex(small)}\strut\par\smallskip"


def _breakable(text: str) -> str:
    """Escaped, and with places to break in words that might be wider than their box."""
    words = []
    for word in text.split():
        joint = r"\allowbreak{}" if len(word) > _LONGEST_TEX_WORD else ""
        words.append(joint.join(map(escape_latex, _TEX_FRAGMENT.findall(word))))
    return " ".join(words)


def grid_files(grid: Grid) -> dict[str, str]:
    """The CSV has a row for each cell, with unrounded numbers; the LaTeX is laid out like the page."""
    rows = [
        [column, name, *cell.numbers, cell.mark]
        for name, cells in grid.rows.items()
        for column, cell in zip(grid.columns, cells, strict=True)
        if cell.numbers
    ]
    return {
        f"{grid.name}.csv": as_csv([*grid.axes, "value", "low", "high", "n", "mark"], rows),
        f"{grid.name}.tex": as_latex(grid),
    }


def comparisons_csv(comparisons: Sequence[Comparison]) -> str:
    return as_csv(list(attrs.fields_dict(Comparison)), map(attrs.astuple, defined_tests(comparisons)))


def explanations_csv(run: Run, data: Dataset) -> str:
    """A list or a table goes into its cell as JSON, which never starts a formula and keeps any ID whole."""
    header = list(_EXPLANATION_COLUMNS)
    if any(isinstance(row, Explanation) for row in run.explanations):
        header += _SET_COLUMNS
    if any(isinstance(row, ReasonExplanation) for row in run.explanations):
        header += _REASON_COLUMNS
    rows = (_fields(row, data) for row in run.explanations)
    return as_csv(header, ([_cell(fields.get(name)) for name in header] for fields in rows))


def _fields(row: Explanation | ReasonExplanation, data: Dataset) -> dict[str, Any]:
    fields = attrs.asdict(row, recurse=False)
    if isinstance(row, ReasonExplanation):
        fields["size"] = len(row.reasons)
        if row.status != "found":
            fields["ranking"] = []  # it is only the candidates' random order
        return fields
    fields["size"] = len(row.removed) + len(row.added)
    fields["removed_titles"] = [data.title(data.item_index[item]) for item in row.removed]
    if row.recommended is not None:
        fields["recommended_title"] = data.title(data.item_index[row.recommended])
    return fields


def _cell(value: Any) -> Any:
    return msgspec.json.encode(value).decode() if isinstance(value, list | dict) else value
