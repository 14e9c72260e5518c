"""Splits a delimited text into fields, a block of rows at a time and without an object for each field."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import compute

from cfxkit import Indices, InputError
from cfxkit_datasets.layout import records

_CHARACTERS_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 500
_FIELDS_AT_ONCE = 1 << 18
_LINE_END = re.compile(r"\r\n?|\n")
_Result = TypeVar("_Result")


class Block:
    """Consecutive rows, which may differ in length. Fields are stripped."""

    def __init__(self, rows: Any) -> None:
        self._fields = compute.utf8_trim_whitespace(rows.flatten())
        lengths = compute.list_value_length(rows).to_numpy()
        self._ends = lengths.cumsum()
        self._starts = self._ends - lengths
        self._filled = np.append(0, (compute.binary_length(self._fields).to_numpy() > 0).cumsum())

    def column(self, at: int) -> Any:
        """An Arrow array, with empty text for rows that end before it."""
        places = self._starts + at
        return self._fields.take(pa.array(places, mask=places >= self._ends)).fill_null("")

    def filled_from(self, at: int) -> Indices:
        """By row, how many fields from this position on are not empty."""
        counts: Indices = self._filled[self._ends] - self._filled[np.minimum(self._starts + at, self._ends)]
        return counts


def map_blocks(work: Callable[[Block], _Result], text: str, separator: str, where: str) -> list[_Result]:
    """Quotes enclose fields, unless they are just part of a title, as often in TSV and MovieLens files."""
    if separator != "::" and '"' in text:
        rows: Any = records(text, separator, strict=True)
        try:
            return [work(block) for block in blocks_of(rows)]
        except csv.Error as error:
            if separator not in "\t|":
                raise InputError(
                    f"{where}, line {rows.line_num}: a quote is not closed properly ({error})."
                ) from None
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(lambda span: work(Block(_split(text[span], separator))), _whole_lines(text)))


def blocks_of(rows: Iterator[list[str]]) -> Iterator[Block]:
    """Rows become Arrow's a few at a time, so that Python's collector never has many lists to visit."""
    parts = []
    fields = 0
    while few := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        parts.append(pa.array(few, pa.list_(pa.large_string())))
        fields += len(parts[-1].values)
        if fields >= _FIELDS_AT_ONCE:
            yield Block(pa.concat_arrays(parts))
            parts = []
            fields = 0
    if parts:
        yield Block(pa.concat_arrays(parts))


def _whole_lines(text: str) -> Iterator[slice]:
    start = 0
    while start < len(text):
        line_end = _LINE_END.search(text, start + _CHARACTERS_AT_ONCE)
        end = line_end.end() if line_end else len(text)
        yield slice(start, end)
        start = end


def _split(text: str, separator: str) -> Any:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = compute.split_pattern(pa.array([text.removesuffix("\n")], pa.large_string()), "\n").flatten()
    if separator == " ":
        return compute.split_pattern_regex(compute.utf8_ltrim(lines, " "), " +")
    return compute.split_pattern(lines, separator)
