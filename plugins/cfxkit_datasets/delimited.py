"""Reads the wanted columns of a delimited text."""

from functools import partial, reduce
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from cfxkit import InputError
from cfxkit_datasets.columns import ColumnMap, Schema, Table
from cfxkit_datasets.fields import Block, blocks_of, map_blocks
from cfxkit_datasets.layout import Layout, default_positions, find_layout, layout_of_rows
from cfxkit_datasets.roles import as_mapping, locate, time_roles

_MOST_COLUMNS = 10_000


def read_delimited(text: str, schema: Schema, mapping: ColumnMap, separator: str | None, where: str) -> Table:
    """Cells are stripped strings."""
    layout = find_layout(text, schema, mapping, separator, where)
    positions = _positions(layout, schema, mapping, where)
    blocks = map_blocks(partial(_wanted, layout, positions), text, layout.separator, where)
    return _table(blocks, layout, positions, where)


def read_rows(rows: list[list[str]], schema: Schema, mapping: ColumnMap, where: str) -> Table:
    """The same for a spreadsheet, whose rows are split already."""
    layout = layout_of_rows(rows, schema, mapping, where)
    positions = _positions(layout, schema, mapping, where)
    blocks = [_wanted(layout, positions, block) for block in blocks_of(iter(rows))]
    return _table(blocks, layout, positions, where)


def _positions(layout: Layout, schema: Schema, mapping: ColumnMap, where: str) -> dict[str, int]:
    if max(map(len, layout.rows)) > _MOST_COLUMNS:
        raise InputError(f"{where} has over {_MOST_COLUMNS:,} columns, the limit for a data file.")
    if not (layout.has_header or mapping):
        mapping = default_positions(layout, schema)

    def sample(at: int) -> "pd.Series[str]":
        return pd.Series([row[at] for row in layout.body if at < len(row)], dtype=object)

    return locate(schema, layout.header, mapping, sample, where)


def _table(blocks: list[Any], layout: Layout, positions: dict[str, int], where: str) -> Table:
    above = layout.start + layout.has_header
    rows = pa.concat_tables(blocks).slice(above)
    numbers = pd.RangeIndex(len(rows)) + above + 1
    too_long = rows["too long"].to_numpy()
    if too_long.any():
        raise InputError(
            f"{where}, row {numbers[too_long.argmax()]}: more fields than the rows above it. "
            "Put quotes around values that hold the separator."
        )
    skipped = rows["skipped"].to_numpy()
    if skipped.any():
        rows = rows.filter(~skipped)
        numbers = numbers[~skipped]
    cells = pd.DataFrame({role: _series(rows[role], role, "user" in positions) for role in positions})
    return Table(cells.set_axis(numbers), where, as_mapping(positions, layout.header), int(skipped.sum()))


def _wanted(layout: Layout, positions: dict[str, int], block: Block) -> Any:
    """An Arrow table with a column for each role, and with which rows are no data or are too long."""
    columns = {role: block.column(at) for role, at in positions.items()}

    def rows_of(cells: list[str]) -> Any:
        same = [compute.equal(columns[role], cells[at]) for role, at in positions.items()]
        return reduce(compute.and_, same).to_numpy(zero_copy_only=False)

    # Joined exports repeat their header, and annotated ones have comments or a Markdown fence.
    skipped = rows_of([""] * len(layout.header)) | rows_of(layout.header)
    lone = block.filled_from(1) == 0
    if lone.any():
        is_comment = compute.match_substring_regex(block.column(0), "^(#|```)")
        skipped |= lone & is_comment.to_numpy(zero_copy_only=False)
    return pa.table(columns | {"skipped": skipped, "too long": block.filled_from(len(layout.header)) > 0})


def _series(column: Any, role: str, is_log: bool) -> Any:
    """A log's long columns get no Python object for each row."""
    if time_roles([role]):
        return pd.Series(column, dtype="string[pyarrow]")
    if is_log and role != "review":
        coded = column.dictionary_encode().combine_chunks()
        return pd.Categorical.from_codes(coded.indices.to_numpy(), coded.dictionary.to_pylist())
    return pd.Series(column.to_numpy(), dtype=object)
