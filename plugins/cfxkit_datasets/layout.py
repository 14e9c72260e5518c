"""How a delimited text is laid out: its separator, its header, and where its rows start."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from attrs import frozen

from cfxkit import InputError
from cfxkit_datasets.columns import ColumnMap, Schema

# Commas and spaces come last, as they also occur inside numbers and titles.
_SEPARATORS = ("::", "\t", ";", "|", ",", " ")
_SAMPLE_CHARACTERS = 1 << 18
_SAMPLE_ROWS = 200
MOST_ROWS_ABOVE_HEADER = 50
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_STAND_IN = "\x1f"


@frozen
class Layout:
    separator: str
    rows: list[list[str]]
    """A sample from the start of the text."""
    start: int
    """The index of the header or, without one, of the first row of data."""
    has_header: bool

    @property
    def header(self) -> list[str]:
        return self.rows[self.start] if self.has_header else [""] * len(self.rows[self.start])

    @property
    def body(self) -> list[list[str]]:
        return [row for row in self.rows[self.start + self.has_header :] if any(row)]


def records(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    if len(separator) > 1:  # `csv` takes only one character
        text = text.replace(separator, _STAND_IN)
        separator = _STAND_IN
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )


def find_layout(text: str, schema: Schema, mapping: ColumnMap, separator: str | None, where: str) -> Layout:
    head = text[:_SAMPLE_CHARACTERS]
    cut_short = len(head) < len(text)
    choices = [separator] if separator else _SEPARATORS
    samples = {choice: _sample(head, choice, cut_short) for choice in choices}
    return _best_layout(samples, schema, mapping, where)


def layout_of_rows(rows: list[list[str]], schema: Schema, mapping: ColumnMap, where: str) -> Layout:
    """A spreadsheet is laid out as its export with tabs would be."""
    return _best_layout({"\t": rows[:_SAMPLE_ROWS]}, schema, mapping, where)


def _best_layout(
    samples: dict[str, list[list[str]]], schema: Schema, mapping: ColumnMap, where: str
) -> Layout:
    """`samples` has the first rows as each separator splits them."""
    widths = {choice: _usual_width(rows) for choice, rows in samples.items()}
    usable = [choice for choice in samples if widths[choice][0] > 1]

    for choice in sorted(usable, key=lambda choice: choice == " "):
        rows = samples[choice]
        named = [schema.recognises(row, mapping) for row in rows[:MOST_ROWS_ABOVE_HEADER]]
        if max(named) >= 2 and (choice != " " or len(usable) == 1):
            return Layout(choice, rows, named.index(max(named)), has_header=True)
    if not usable:
        raise InputError(
            f"{where}: found no columns. Separate them by commas, semicolons, tabs, |, :: or spaces, "
            "or by what data.separator names."
        )
    choice = max(usable, key=lambda choice: (choice != " ", widths[choice][1]))
    rows = samples[choice]
    width, _ = widths[choice]
    full_rows = (at for at, row in enumerate(rows) if len(row) >= width and _filled_cells(row) > 1)
    start = next(full_rows, len(rows) - 1)
    by_name = any(isinstance(column, str) for column in mapping.values())
    below = [row for row in rows[start + 1 :] if any(row)]
    if by_name or _words_above_numbers(rows[start], below):
        return Layout(choice, rows, start, has_header=True)
    # With nothing to go on, the first row is shown as the header in the request to name the columns.
    numbered = _NUMBER.fullmatch(rows[start][0]) or choice == "::"
    return Layout(choice, rows, start, has_header=not (mapping or numbered))


def default_positions(layout: Layout, schema: Schema) -> ColumnMap:
    """For a file without a header, MovieLens's order of columns, if the file looks like one of those."""
    if "title" in schema.names:
        # MovieLens's third column is the genres where it uses `::`, and a date where it uses `|`.
        genres = {"description": 2} if layout.separator == "::" and len(layout.header) == 3 else {}
        return {"item": 0, "title": 1, **genres}
    rows = [row for row in layout.body if len(row) == len(layout.header)]
    width = max((at + 1 for row in rows for at, cell in enumerate(row) if cell), default=0)
    numbered = all(row[0].isdecimal() and row[1].isdecimal() for row in rows)
    rated = width == 2 or all(_is_rating(row[2]) for row in rows)
    fits = width <= list(schema.names).index("timestamp") + 1
    if (numbered or layout.separator == "::") and rated and fits:
        return dict(zip(schema.names, range(width), strict=False))
    return {}


def _is_rating(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and abs(float(cell.replace(",", "."))) <= 10


def _filled_cells(row: list[str]) -> int:
    return len(row) - row.count("")


def _sample(head: str, separator: str, cut_short: bool) -> list[list[str]]:
    try:
        rows = list(itertools.islice(records(head, separator), _SAMPLE_ROWS + 1))
    except csv.Error:
        return []
    return [[cell.strip() for cell in row] for row in (rows[:-1] if cut_short else rows)]


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    counts = Counter(len(row) for row in rows if any(row))
    split = Counter({width: count for width, count in counts.items() if width > 1})
    mostly_unsplit = 2 * split.total() < counts.total()
    if not split or (mostly_unsplit and counts.total() > MOST_ROWS_ABOVE_HEADER):
        return 1, 0
    return split.most_common(1)[0]


def _words_above_numbers(first: list[str], below: list[list[str]]) -> bool:
    columns = zip(first, zip(*below, strict=False), strict=False)
    numeric = [name for name, cells in columns if all(map(_NUMBER.fullmatch, cells))]
    return any(numeric) and not any(character.isdigit() for name in numeric for character in name[:1])
