"""Reads the wanted columns of a delimited text."""

import collections
import csv
import io
import re
from typing import Any

import pandas as pd

from cfxkit import InputError
from cfxkit_datasets.columns import ColumnMap, Schema, Table, locate
from cfxkit_datasets.layout import Layout, default_positions, find_layout, records, single_character

_MOST_COLUMNS = 10_000


def read_delimited(text: str, schema: Schema, mapping: ColumnMap, separator: str | None, where: str) -> Table:
    """Cells are stripped strings."""
    layout = find_layout(text, schema, mapping, separator, where)
    if not (layout.has_header or mapping):
        mapping = default_positions(layout, schema)
    positions = locate(schema, layout.header, mapping, where)

    cells, repeating = _parse(text, layout, where), ("user", "item", "rating") if "user" in positions else ()
    table = pd.DataFrame(
        {role: (_categories if role in repeating else _stripped)(cells[at]) for role, at in positions.items()}
    )
    key = schema.required[0]
    # Joined exports repeat their header, and annotated ones have lines of comment.
    repeats = table[key] == (layout.header[positions[key]] if layout.has_header else None)
    for role, at in positions.items():
        repeats[repeats] = table[role][repeats] == layout.header[at]
    lone = cells[cells[1].to_numpy() == ""]
    comments = lone.index[lone[0].str.startswith("#") & (lone.iloc[:, 1:] == "").all(axis=1)]
    unnamed = table[table[key] == ""]
    skipped = unnamed.index[(unnamed == "").all(axis=1)].union(comments).union(table.index[repeats])
    names = {
        role: name if (name := layout.header[at]) and layout.header.count(name) == 1 else at
        for role, at in positions.items()
    }
    return Table(table.drop(index=skipped) if len(skipped) else table, where, names, len(skipped))


def _parse(text: str, layout: Layout, where: str) -> pd.DataFrame:
    width, skipped = len(layout.header), layout.start + layout.has_header
    # A spare column shows rows that are too long, which pandas might otherwise shift or cut silently.
    room = max(map(len, layout.rows)) + 1
    if room > _MOST_COLUMNS:
        raise InputError(f"{where} has over {_MOST_COLUMNS:,} columns, the limit for a data file.")
    quoted = _is_quoted(text, layout.separator, where)
    text, delimiter = single_character(text, layout.separator)
    too_long = "more fields than the rows above it. Put quotes around values that hold the separator."
    try:
        cells: pd.DataFrame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=delimiter,
            names=list(range(room)),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        ).iloc[skipped:]
    except pd.errors.ParserError as error:
        line = re.search(r"in line (\d+)", str(error))
        raise InputError(f"{where}, row {line[1]}: {too_long}" if line else f"{where}: {error}") from None
    cells.index += 1
    for spare in range(width, room):
        if (filled := _categories(cells[spare]) != "").any():
            raise InputError(f"{where}, row {filled.idxmax()}: {too_long}")
    return cells


def _is_quoted(text: str, separator: str, where: str) -> bool:
    """Whether quotes enclose fields. In TSV and MovieLens files they are often just part of a title."""
    if separator == "::" or '"' not in text:
        return False
    rows: Any = records(text, separator, strict=True)
    try:
        collections.deque(rows, maxlen=0)
    except csv.Error as error:
        if separator in "\t|":
            return False
        raise InputError(
            f"{where}, line {rows.line_num}: a quote is not closed properly ({error})."
        ) from None
    return True


def _stripped(column: "pd.Series[str]") -> "pd.Series[str]":
    return pd.Series(list(map(str.strip, column.to_numpy())), column.index, dtype=object)


def _categories(column: "pd.Series[str]") -> "pd.Series[str]":
    """Stripped, for a column of few distinct values. pandas's own categories would read 007 as 7."""
    raw, distinct = pd.factorize(column)
    codes, texts = pd.factorize(_stripped(pd.Series(distinct)))
    return pd.Series(pd.Categorical.from_codes(codes[raw], texts), column.index)
