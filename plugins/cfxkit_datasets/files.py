"""The wanted columns of a file in any supported format."""

import csv
import datetime
import io
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from cfxkit import InputError, id_text, json_records, read_text, suggest
from cfxkit_datasets.columns import ColumnMap, Reading, Schema, Table, locate
from cfxkit_datasets.delimited import read_delimited

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_RECORDS_FOR_THE_HEADER = 1000
_ROWS_FOR_THE_HEADER = 50


def read_table(source: Any, schema: Schema, reading: Reading) -> Table:
    if not isinstance(source, Path):
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = (source.reset_index(levels) if levels else source).reset_index(drop=True)
        return _from_frame(frame, schema, reading.mapping, f"The {schema.table} DataFrame")
    suffix = source.suffix.lower()
    if suffix in _WORKBOOKS:
        return read_delimited(
            _sheet_as_text(source, schema, reading), schema, reading.mapping, "\t", str(source)
        )
    with source.open("rb") as file:
        if file.read(4) == b"PAR1":
            return _read_parquet(source, schema, reading.mapping)
    text = read_text(source, reading.encoding)
    if text[:1000].lstrip().removeprefix("[").lstrip().startswith("{") or {".json", ".jsonl"} & set(
        source.suffixes
    ):
        return _read_json(text, schema, reading.mapping, str(source))
    return read_delimited(text, schema, reading.mapping, reading.separator, str(source))


def _from_frame(frame: pd.DataFrame, schema: Schema, mapping: ColumnMap, where: str) -> Table:
    header = [str(name) for name in frame.columns]
    positions = locate(schema, header, mapping, where)
    return _table({role: frame.iloc[:, at] for role, at in positions.items()}, header, positions, where)


def _table(columns: dict[str, Any], header: list[str], positions: dict[str, int], where: str) -> Table:
    numeric = ("rating", "timestamp")
    cells = pd.DataFrame({role: own if role in numeric else _as_text(own) for role, own in columns.items()})
    return Table(cells, where, {role: header[at] for role, at in positions.items()})


def _read_parquet(path: Path, schema: Schema, mapping: ColumnMap) -> Table:
    from pyarrow import ArrowException, parquet

    try:
        file = parquet.ParquetFile(path)
        header = file.schema_arrow.names
        positions = locate(schema, header, mapping, str(path))
        wanted = file.read([header[at] for at in set(positions.values())])
        # As objects, since long integer IDs in a column with a gap would lose digits as floats.
        columns = {
            role: wanted[header[at]].to_pandas(integer_object_nulls=True) for role, at in positions.items()
        }
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    return _table(
        {role: own.set_axis(own.index + 1) for role, own in columns.items()}, header, positions, str(path)
    )


def _read_json(text: str, schema: Schema, mapping: ColumnMap, where: str) -> Table:
    records = json_records(text, where)
    first = list(islice(records, _RECORDS_FOR_THE_HEADER))
    header = list(dict.fromkeys(name for _, record in first for name in record))
    positions = locate(schema, header, mapping, where)
    names = [header[at] for at in positions.values()]
    rows = [(line, *map(record.get, names)) for line, record in chain(first, records)]
    lines, *values = zip(*rows, strict=True)
    columns = {
        role: pd.Series(list(map(_flat, own)), dtype=object)
        for role, own in zip(positions, values, strict=True)
    }
    # Records that share a line are counted instead.
    index = pd.Index(lines) if len(set(lines)) == len(lines) else pd.RangeIndex(1, len(lines) + 1)
    return _table({role: own.set_axis(index) for role, own in columns.items()}, header, positions, where)


def _sheet_as_text(path: Path, schema: Schema, reading: Reading) -> str:
    """As an export would be, so that titles above the header and the like are handled alike."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if reading.sheet and reading.sheet not in book.sheet_names:
                raise InputError(
                    f"{path} has no sheet {reading.sheet!r}. {suggest(reading.sheet, book.sheet_names)}"
                )
            names = [reading.sheet] if reading.sheet else book.sheet_names
            sheets = {
                name: rows
                for name in names
                if (rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(False))
            }
    except CalamineError as error:
        raise InputError(f"{path} is not a readable spreadsheet: {error}") from None
    if len(sheets) > 1:
        named = {
            name: max(
                schema.recognises(list(map(str, row)), reading.mapping) for row in rows[:_ROWS_FOR_THE_HEADER]
            )
            for name, rows in sheets.items()
        }
        if len(fitting := [name for name, roles in named.items() if roles >= 2]) != 1:
            advice = "Name one in data.sheet." if schema.table == "interactions" else "Export one by itself."
            raise InputError(
                f"{path}: the {schema.table} could be on the sheets {', '.join(fitting or sheets)}. {advice}"
            )
        sheets = {fitting[0]: sheets[fitting[0]]}
    if not sheets:
        raise InputError(f"{path} is empty.")
    text = io.StringIO()
    (rows,) = sheets.values()
    csv.writer(text, delimiter="\t").writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime.date) else id_text(value)


def _flat(value: Any) -> str:
    """Amazon's descriptions are lists of paragraphs."""
    if isinstance(value, str):
        return value
    return "" if value is None else " ".join(map(str, value)) if hasattr(value, "__len__") else id_text(value)


def _as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    if pd.api.types.infer_dtype(column) == "mixed":
        column = column.map(_flat, na_action="ignore")
    codes, distinct = pd.factorize(column)
    return pd.Series([*map(id_text, distinct), ""], dtype=object).take(codes).set_axis(column.index)
