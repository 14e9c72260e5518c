"""Numbers as people and spreadsheets write them. Columns are indexed by row number."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from cfxkit import InputError

_NOT_GIVEN = ["", "na", "n/a", "nan", "nat", "null", "none", "#n/a", "\\n", "-"]
_GROUPED_DIGITS = "\\d{1,3}(?:(?:[ '\u2019\u00a0\u202f]\\d{3})+|(?:,\\d{3}){2,}|(?:\\.\\d{3}){2,})"


def refuse(column: "pd.Series[Any]", bad: "pd.Series[bool]", where: str, complaint: str) -> NoReturn:
    """Names the first bad cell and its row."""
    row = bad.idxmax()
    raise InputError(f"{where}, row {row}: the {column.name} {str(column[bad].iloc[0])!r:.60} {complaint}")


def parse_ratings(column: "pd.Series[Any]", where: str) -> "pd.Series[Any]":
    """Numbers, with NaN where no rating is given."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.astype(float)
    else:
        cells = distinct_text(column)
        parsed = parse_numbers(cells, where)
        bad = parsed.isna() & is_given(cells)
        if bad.any():
            refuse(cells, bad, where, "is not a number.")
        numbers = spread(parsed, column)
    infinite = numbers.abs() > np.finfo(np.float32).max
    if infinite.any():
        refuse(column, infinite, where, "is too large.")
    return numbers


def distinct_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Each distinct cell as text, under the number of its first row."""
    distinct = column.drop_duplicates()
    if not isinstance(distinct.dtype, pd.StringDtype):
        distinct = distinct.astype(object).map(str, na_action="ignore")
    return distinct.astype("string[pyarrow]").fillna("").str.strip()


def spread(parsed: "pd.Series[Any]", column: "pd.Series[Any]") -> "pd.Series[Any]":
    """From a value for each distinct cell to one for each row."""
    if len(parsed) == len(column):
        return parsed
    codes, _ = pd.factorize(column, use_na_sentinel=False)
    return parsed.take(codes).set_axis(column.index)


def is_given(cells: "pd.Series[str]") -> "pd.Series[bool]":
    return ~cells.str.lower().isin(_NOT_GIVEN)


def matches(cells: "pd.Series[str]", pattern: str) -> "pd.Series[bool]":
    """Which cells match as a whole."""
    found = compute.match_substring_regex(pa.array(cells), f"^(?:{pattern})$")
    return pd.Series(found.to_numpy(zero_copy_only=False), cells.index)


def parse_numbers(cells: "pd.Series[str]", where: str) -> "pd.Series[float]":
    """NaN where a cell is no number."""
    if matches(cells, r"\d+(?:\.\d+)?").all():
        return cells.astype(float)
    cells = cells.str.replace("\N{MINUS SIGN}", "-").str.removeprefix("'")
    grouped = matches(cells, _GROUPED_DIGITS)
    if grouped.any():
        cells = cells.mask(grouped, cells.str.replace(r"\D", "", regex=True))
    with_comma = matches(cells, r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
    unclear = matches(cells, r"[-+]?[1-9]\d{0,2},\d{3}")
    if unclear.any() and not (with_comma & ~unclear).any():
        complaint = "may have a decimal comma or a thousands separator. Write it without a comma."
        refuse(cells, unclear, where, complaint)
    cells = cells.mask(with_comma, cells.str.replace(",", "."))
    numeric = matches(cells, r"(?i:[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity))")
    return cells[numeric].astype(float).reindex(cells.index)
