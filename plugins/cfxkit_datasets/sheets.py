"""The rows of a spreadsheet."""

import datetime
from pathlib import Path
from typing import Any

from cfxkit import InputError, id_text, suggest
from cfxkit_datasets.columns import Reading, Schema
from cfxkit_datasets.layout import MOST_ROWS_ABOVE_HEADER

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SMALLEST_ROUNDED = 1e15  # a spreadsheet keeps 15 digits


def sheet_rows(path: Path, schema: Schema, reading: Reading) -> list[list[str]]:
    """The cells, as text, of the sheet that holds the table."""
    sheets = _filled_sheets(path, reading.sheet)
    if not sheets:
        raise InputError(f"{path} is empty.")
    fitting = list(sheets)
    if len(sheets) > 1:
        fitting = [name for name, rows in sheets.items() if _has_header(rows, schema, reading)]
    if len(fitting) != 1:
        advice = "Name one in data.sheet." if schema.table == "interactions" else "Export one by itself."
        names = ", ".join(fitting or sheets)
        raise InputError(f"{path}: the {schema.table} could be on the sheets {names}. {advice}")
    return [[_cell_text(value) for value in row] for row in sheets[fitting[0]]]


def _filled_sheets(path: Path, wanted: str | None) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            if wanted and wanted not in book.sheet_names:
                raise InputError(f"{path} has no sheet {wanted!r}. {suggest(wanted, book.sheet_names)}")
            for name in [wanted] if wanted else book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                sheets[name] = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{path} is not a readable spreadsheet: {error}") from None
    return {name: rows for name, rows in sheets.items() if rows}


def _has_header(rows: list[list[Any]], schema: Schema, reading: Reading) -> bool:
    top = rows[:MOST_ROWS_ABOVE_HEADER]
    return any(schema.recognises(list(map(str, row)), reading.mapping) >= 2 for row in top)


def _cell_text(value: Any) -> str:
    if isinstance(value, float) and value >= _SMALLEST_ROUNDED:
        return f"{value:.14E}"
    if isinstance(value, datetime.date):
        return value.isoformat()
    return id_text(value)
