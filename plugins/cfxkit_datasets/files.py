"""The wanted columns of a file in any supported format."""

from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cfxkit import InputError, id_text, json_records, read_text
from cfxkit_datasets import sheets
from cfxkit_datasets.columns import ColumnMap, Reading, Schema, Table
from cfxkit_datasets.delimited import read_delimited, read_rows
from cfxkit_datasets.ids import LOST_DIGITS
from cfxkit_datasets.roles import as_mapping, locate, time_roles
from cfxkit_datasets.values import refuse

_RECORDS_FOR_THE_HEADER = 1000
_SAMPLE_ROWS = 200


def read_table(source: Any, schema: Schema, reading: Reading) -> Table:
    if not isinstance(source, Path):
        return _from_frame(source, schema, reading.mapping)
    if source.suffix.lower() in sheets.SUFFIXES:
        return read_rows(sheets.sheet_rows(source, schema, reading), schema, reading.mapping, str(source))
    with source.open("rb") as file:
        if file.read(4) == b"PAR1":
            return _read_parquet(source, schema, reading.mapping)
    text = read_text(source, reading.encoding)
    starts_as_json = text[:1000].lstrip().removeprefix("[").lstrip().startswith("{")
    if starts_as_json or {".json", ".jsonl"} & set(source.suffixes):
        return _read_json(text, schema, reading.mapping, str(source))
    return read_delimited(text, schema, reading.mapping, reading.separator, str(source))


def _from_frame(frame: pd.DataFrame, schema: Schema, mapping: ColumnMap) -> Table:
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.assign(**{"time index": frame.index})
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    frame = frame.reset_index(drop=True)
    where = f"The {schema.table} DataFrame"
    header = [str(name) for name in frame.columns]
    positions = locate(schema, header, mapping, lambda at: _sample(frame.iloc[:_SAMPLE_ROWS, at]), where)
    return _table({role: frame.iloc[:, at] for role, at in positions.items()}, header, positions, where)


def _read_parquet(path: Path, schema: Schema, mapping: ColumnMap) -> Table:
    from pyarrow import ArrowException, parquet

    def sample(at: int) -> "pd.Series[str]":
        batch = next(file.iter_batches(_SAMPLE_ROWS, columns=[header[at]]), None)
        return _sample([] if batch is None else batch.column(0).to_pylist())

    try:
        file = parquet.ParquetFile(path)
        header = file.schema_arrow.names
        positions = locate(schema, header, mapping, sample, str(path))
        wanted = file.read([header[at] for at in set(positions.values())])
        columns = {}
        for role, at in positions.items():
            # As objects, since long integer IDs in a column with a gap would lose digits as floats.
            column = wanted[header[at]].to_pandas(integer_object_nulls=True)
            columns[role] = column.set_axis(column.index + 1)
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    return _table(columns, header, positions, str(path))


def _read_json(text: str, schema: Schema, mapping: ColumnMap, where: str) -> Table:
    records = json_records(text, where)
    first = list(islice(records, _RECORDS_FOR_THE_HEADER))
    header = list(dict.fromkeys(name for _, record in first for name in record))

    def sample(at: int) -> "pd.Series[str]":
        return _sample([record[header[at]] for _, record in first if header[at] in record])

    positions = locate(schema, header, mapping, sample, where)
    names = [header[at] for at in positions.values()]
    rows = [(line, *map(record.get, names)) for line, record in chain(first, records)]
    lines, *values = zip(*rows, strict=True)
    # Records that share a line are counted instead.
    index = pd.Index(lines) if len(set(lines)) == len(lines) else pd.RangeIndex(1, len(lines) + 1)
    columns = {
        role: pd.Series(list(map(_flat, cells)), index, dtype=object)
        for role, cells in zip(positions, values, strict=True)
    }
    return _table(columns, header, positions, where)


def _table(columns: dict[str, Any], header: list[str], positions: dict[str, int], where: str) -> Table:
    numeric = ["rating", *time_roles(list(columns))]
    cells = {}
    for role, column in columns.items():
        is_id = role in ("user", "item")
        if is_id:
            _check_digits(column.rename(role), where)
        if role in numeric:
            cells[role] = column
        elif is_id and "user" in columns:
            cells[role] = _as_text(column)
        else:
            cells[role] = _as_text(column).astype(object)
    return Table(pd.DataFrame(cells), where, as_mapping(positions, header))


def _check_digits(ids: "pd.Series[Any]", where: str) -> None:
    if ids.dtype.kind == "f":
        numbers = ids.dropna()
        rounded = numbers.abs() >= 2 ** (np.finfo(numbers.to_numpy().dtype).nmant + 1)
        if rounded.any():
            refuse(numbers, rounded, where, LOST_DIGITS)


def _sample(values: Any) -> "pd.Series[str]":
    return pd.Series([_flat(value) for value in islice(values, _SAMPLE_ROWS)], dtype=object)


def _flat(value: Any) -> str:
    """Amazon's descriptions are lists of paragraphs."""
    if isinstance(value, str):
        return value
    if value is None or value is pd.NA:
        return ""
    if hasattr(value, "__len__"):
        return " ".join(map(str, value))
    return id_text(value)


def _as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """A categorical column, with empty text for a gap."""
    if pd.api.types.infer_dtype(column) == "mixed":
        column = column.map(_flat, na_action="ignore")
    codes, distinct = pd.factorize(column)
    # A gap has the code -1, and so takes the last text.
    text_codes, texts = pd.factorize(np.array([*map(id_text, distinct), ""], dtype=object))
    return pd.Series(
        pd.Categorical.from_codes(text_codes[codes], pd.Index(texts, dtype=object)), column.index
    )
