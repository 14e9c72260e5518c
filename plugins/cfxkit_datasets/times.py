"""From the one or more columns that hold a log's times to values that order its rows."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cfxkit import InputError, id_text
from cfxkit_datasets.clocks import check_missing_zones, since_midnight, split_clocks
from cfxkit_datasets.dates import parse_dates, with_day_format
from cfxkit_datasets.numeric_times import PLAIN_NUMBERS, order_numbers, parse_digits
from cfxkit_datasets.values import distinct_text, is_given, matches, parse_numbers, refuse, spread

_NO_TIME = "gives no time, so the row cannot be put in order. Fill it in or delete the row."
_ROUNDED = r"\d(?:[.,]\d{1,5})?E\+(?:09|1\d)"
# 12.2022 and 25.12 are no decimal numbers.
_DOTTED_DATE = r"(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d|[0-3]\d\.(?:0[1-9]|1[0-2])"
# Arrow reads a column that is all whole numbers, or all in ISO 8601, without an object for each row.
_ISO_TYPES = (pa.timestamp("us"), pa.timestamp("us", "UTC"))
_ROWS_TO_TRY = 100


def parse_times(columns: list["pd.Series[Any]"], where: str, date_format: str | None) -> "pd.Series[Any]":
    """Numbers or times in UTC, with NaN everywhere if no row has a time.

    The columns are a whole time; or a date and a time of day; or a year, a month, a day and so on.
    """
    if len(columns) > 1 and _starts_like(columns[-1], "(?i)[ap]m"):
        columns = [*columns[:-2], _joined(columns[-2:], " ")]
    day, *clock = columns
    if len(columns) >= 3 and _starts_like(day, r"\d{4}|\d\d"):
        day = _joined(columns[:3], "-")
        clock = columns[3:]
    times = _parse_column(day.rename("timestamp"), where, date_format)
    if not clock or times.isna().all():
        return times
    time_of_day = clock[0] if len(clock) == 1 else _joined(clock, ":")
    return _with_time_of_day(times, time_of_day.rename("time of day"), where)


def _starts_like(column: "pd.Series[Any]", pattern: str) -> bool:
    return bool(re.fullmatch(pattern, id_text(column.iloc[0])))


def _joined(columns: list["pd.Series[Any]"], mark: str) -> "pd.Series[str]":
    first, *others = (column.map(id_text).astype("string[pyarrow]") for column in columns)
    return first.str.cat(pd.concat(others, axis=1), sep=mark)


def _parse_column(column: "pd.Series[Any]", where: str, date_format: str | None) -> "pd.Series[Any]":
    if column.dtype.kind not in "biufmM":
        whole_numbers = _cast(column, pa.int64())
        if whole_numbers is None:
            return _parse_text(column, where, date_format)
        column = whole_numbers
    if column.isna().all():
        return pd.Series(np.nan, column.index)
    if column.isna().any():
        refuse(column, column.isna(), where, _NO_TIME)
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    if column.dtype.kind in "bm":
        return column
    return _parse_numbers(pd.Series(column.to_numpy(), column.index, name=column.name), where, date_format)


def _parse_numbers(numbers: "pd.Series[Any]", where: str, date_format: str | None) -> "pd.Series[Any]":
    if date_format is None:
        return order_numbers(numbers, where)
    if not re.fullmatch(r"(%[YymdHMS])+", date_format):
        return numbers if date_format == PLAIN_NUMBERS else _parse_text(numbers, where, date_format)
    distinct = numbers.drop_duplicates()
    try:
        dates = parse_digits(distinct, date_format)
    except (ValueError, re.error) as error:
        raise InputError(f"data.date_format: {error}") from None
    if dates.isna().any():
        refuse(distinct, dates.isna(), where, f"does not fit data.date_format, {date_format!r}.")
    return spread(dates, numbers)


def _parse_text(column: "pd.Series[Any]", where: str, date_format: str | None) -> "pd.Series[Any]":
    if date_format is None:
        for iso_type in _ISO_TYPES:
            times = _cast(column, iso_type)
            if times is not None:
                return times
    cells = distinct_text(column)
    given = is_given(cells)
    if not given.any():
        return pd.Series(np.nan, column.index)
    if not given.all():
        refuse(cells, ~given, where, _NO_TIME)
    if date_format not in (None, PLAIN_NUMBERS):
        return spread(_with_format(cells, str(date_format), where), column)
    numbers = parse_numbers(cells, where)
    if numbers.notna().all() and not matches(cells, _DOTTED_DATE).all():
        _check_not_rounded(cells, where)
        return spread(_parse_numbers(numbers, where, date_format), column)
    if date_format == PLAIN_NUMBERS:
        refuse(cells, numbers.isna(), where, "is not a number, as data.date_format says.")
    if 2 * numbers.count() > len(numbers):
        # Among numbers, the cell to name is the one that is neither a number nor a date.
        parse_dates(cells[numbers.isna()], where)
    return spread(parse_dates(cells, where), column)


def _cast(column: "pd.Series[Any]", arrow_type: Any) -> "pd.Series[Any] | None":
    """None unless every cell is text of that type."""
    if pd.api.types.infer_dtype(column) != "string" or column.hasnans:
        return None
    try:
        pa.array(column.iloc[:_ROWS_TO_TRY]).cast(arrow_type)  # failing is slow on a long column
        values = np.asarray(pa.array(column).cast(arrow_type))
    except pa.ArrowInvalid:
        return None
    return pd.Series(values, column.index, name=column.name)


def _check_not_rounded(cells: "pd.Series[str]", where: str) -> None:
    rounded = matches(cells, _ROUNDED)
    if rounded.any():
        complaint = (
            "was rounded by a spreadsheet, so the order is lost. Export the column with all its digits."
        )
        refuse(cells, rounded, where, complaint)


def _with_format(cells: "pd.Series[str]", date_format: str, where: str) -> "pd.Series[Any]":
    try:
        times = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True).dt.tz_localize(None)
        if times.isna().any():
            times = times.dt.as_unit("us").fillna(with_day_format(cells[times.isna()], date_format, where))
    except (ValueError, re.error) as error:
        raise InputError(f"data.date_format: {error}") from None
    if times.isna().any():
        refuse(cells, times.isna(), where, f"does not fit data.date_format, {date_format!r}.")
    return times


def _with_time_of_day(days: "pd.Series[Any]", column: "pd.Series[Any]", where: str) -> "pd.Series[Any]":
    cells = distinct_text(column)
    if not is_given(cells).any():
        return days
    numbers = parse_numbers(cells, where)
    if numbers.notna().all():
        # Hours, 1430 and a spreadsheet's fractions all grow through the day, which is all that matters.
        seconds = 86_399 * spread(numbers.rank(pct=True), column)
        return _as_days(days) + pd.to_timedelta(seconds, unit="s").dt.as_unit("us")
    parts = split_clocks(cells)
    if (parts["clock"] == "").any():
        refuse(
            cells, parts["clock"] == "", where, "is not a time such as 14:30. Correct it or delete the row."
        )
    times = _as_days(days) + spread(since_midnight(parts, cells, where), column)
    if (parts["zone"] != "").any():
        check_missing_zones(times, parts.apply(spread, column=column), column, where)
    return times


def _as_days(days: "pd.Series[Any]") -> "pd.Series[Any]":
    """Numbered days become consecutive dates, so that a time of day can be added."""
    if days.dtype.kind == "M":
        return days
    return (days.rank(method="dense").astype("int64") * 86_400).astype("datetime64[s]")
