"""Ratings and times, as people and spreadsheets write them. Columns are indexed by row number."""

import re
import warnings
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from cfxkit import InputError

_NOT_GIVEN = ["", "na", "n/a", "nan", "null", "none", "#n/a", "\\n", "-"]
_GROUPED_DIGITS = r"\d{1,3}(?:(?:[ '\u2019\u00a0\u202f]\d{3})+|(?:,\d{3}){2,}|(?:\.\d{3}){2,})"
_TWO_SMALL_NUMBERS = r"^(\d{1,2})([-/.])(\d{1,2})\2\d{2}"


def refuse(column: "pd.Series[Any]", bad: "pd.Series[bool]", where: str, complaint: str) -> NoReturn:
    row = bad.idxmax()
    raise InputError(f"{where}, row {row}: the {column.name} {str(column[bad].iloc[0])!r:.60} {complaint}")


def parse_ratings(column: "pd.Series[Any]", where: str) -> "pd.Series[Any]":
    """Numbers, with NaN where no rating is given."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.astype(float)
    else:
        distinct = _distinct(column)
        parsed = _numbers(distinct, where)
        if (bad := parsed.isna() & ~distinct.str.lower().isin(_NOT_GIVEN)).any():
            refuse(distinct, bad, where, "is not a number.")
        numbers = _spread(parsed, column)
    if (infinite := numbers.abs() > np.finfo(np.float32).max).any():
        refuse(column, infinite, where, "is too large.")
    return numbers


def parse_times(column: "pd.Series[Any]", where: str, date_format: str | None) -> "pd.Series[Any]":
    """Numbers that order the rows in time, with NaN everywhere if no row has a time."""
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        times = column
    elif not date_format and (whole := _whole_numbers(column)) is not None:
        times = whole
    else:
        distinct = _distinct(column)
        parsed = _numbers(distinct, where)
        if date_format or parsed.notna().sum() * 2 < len(parsed):
            parsed = _dates(distinct, where, date_format)
        if (bad := parsed.isna() & ~distinct.str.lower().isin(_NOT_GIVEN)).any():
            refuse(
                distinct,
                bad,
                where,
                "is not a number or date like the others. data.date_format can say how to read it.",
            )
        times = _spread(parsed, column)
    if times.isna().any() and times.notna().any():
        refuse(
            column,
            times.isna(),
            where,
            "gives no time, so the row cannot be put in order. Fill it in or delete the row.",
        )
    return times


def _distinct(column: "pd.Series[Any]") -> "pd.Series[str]":
    distinct = column.drop_duplicates().astype(object)
    return distinct.where(distinct.notna(), "").map(lambda value: str(value).strip()).astype(object)


def _spread(parsed: "pd.Series[Any]", column: "pd.Series[Any]") -> "pd.Series[Any]":
    """From a value for each distinct cell to one for each row."""
    return parsed.take(pd.factorize(column, use_na_sentinel=False)[0]).set_axis(column.index)


def _whole_numbers(column: "pd.Series[Any]") -> "pd.Series[int] | None":
    if pd.api.types.infer_dtype(column) != "string" or column.hasnans:
        return None
    try:
        numbers = np.asarray(pa.array(column).cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    return pd.Series(numbers, column.index, name=column.name)


def _numbers(cells: "pd.Series[str]", where: str) -> "pd.Series[float]":
    cells = cells.str.replace("\N{MINUS SIGN}", "-").str.removeprefix("'")
    cells = cells.mask(cells.str.fullmatch(_GROUPED_DIGITS), cells.str.replace(r"\D", "", regex=True))
    with_comma = cells.str.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
    unclear = cells.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")
    if unclear.any() and not (with_comma & ~unclear).any():
        refuse(
            cells,
            unclear,
            where,
            "may have a decimal comma or a thousands separator. Write it without a comma.",
        )
    return pd.to_numeric(cells.mask(with_comma, cells.str.replace(",", ".")), errors="coerce").astype(float)


def _dates(cells: "pd.Series[str]", where: str, date_format: str | None) -> "pd.Series[Any]":
    if date_format:
        try:
            return pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise InputError(f"data.date_format: {error}") from None
    parts = cells.str.extract(_TWO_SMALL_NUMBERS)
    first, second = pd.to_numeric(parts[0]), pd.to_numeric(parts[2])
    day_first, month_first = (first > 12).any() or (parts[1] == ".").any(), (second > 12).any()
    dates = _parse_dates(cells, first.notna(), bool(day_first))
    if day_first == month_first and first.notna().any():
        other = _parse_dates(cells, first.notna(), not day_first)
        if day_first or not dates.rank().equals(other.rank()):
            advice = 'may have its day or its month first. Set data.date_format, such as "%d/%m/%Y".'
            refuse(cells, first.notna() & (first != second), where, advice)
    return dates


def _parse_dates(cells: "pd.Series[str]", two_small: "pd.Series[bool]", day_first: bool) -> "pd.Series[Any]":
    """ISO dates and the first cell's format are fast; whatever is left is read one by one."""
    dates = pd.Series(pd.NaT, cells.index, dtype="datetime64[us, UTC]")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for rows, swap in ((two_small, day_first), (~two_small, False)):
            for style in (None, "mixed") if rows is two_small else ("ISO8601", None, "mixed"):
                left = cells[rows & dates.isna()]
                parsed = pd.to_datetime(left, format=style, dayfirst=swap, errors="coerce", utc=True)
                dates[left.index] = parsed.dt.as_unit("us")
    return dates
