"""Times written as numbers: counters, Unix times, spreadsheet serials and dates without separators."""

from contextlib import suppress
from datetime import datetime
from typing import Any

import pandas as pd

from cfxkit_datasets.ambiguity import only_order
from cfxkit_datasets.values import refuse, spread

PLAIN_NUMBERS = "number"
"""The `date_format` under which a larger number is always later."""

_UNIX_SECONDS = (631_152_000, 2_208_988_800)  # 1990 to 2040
_SERIAL_DAYS = (32_874, 51_136)  # the same years, as spreadsheets count them
_SERIAL_OF_1970 = 25_569
_SECONDS_A_DAY = 86_400
_SMALLEST_YEAR_FIRST = 19_000_101
_SMALLEST_COMPACT = 10_100
_LARGEST_RATIO_IN_ONE_UNIT = 50
_ROWS_TO_TRY = 20
_COMPACT_FORMATS = {
    6: ("%Y%m", "%m%Y", "%y%m%d", "%d%m%y", "%m%d%y"),
    8: ("%Y%m%d", "%d%m%Y", "%m%d%Y"),
    10: ("%Y%m%d%H", "%d%m%Y%H", "%m%d%Y%H", "%y%m%d%H%M", "%d%m%y%H%M", "%m%d%y%H%M"),
    12: ("%Y%m%d%H%M", "%d%m%Y%H%M", "%m%d%Y%H%M", "%y%m%d%H%M%S", "%d%m%y%H%M%S", "%m%d%y%H%M%S"),
    14: ("%Y%m%d%H%M%S", "%d%m%Y%H%M%S", "%m%d%Y%H%M%S"),
}


def order_numbers(numbers: "pd.Series[Any]", where: str) -> "pd.Series[Any]":
    """The numbers themselves if a larger one is later, or else the times that they stand for."""
    lowest = float(numbers.min())
    highest = float(numbers.max())
    if highest >= _SMALLEST_YEAR_FIRST and highest > _LARGEST_RATIO_IN_ONE_UNIT * lowest:
        times = _in_one_unit(numbers, where)
        if times is not None:
            return times
    if _SMALLEST_COMPACT <= highest < 1e14:
        times = _compact_dates(numbers, where)
        if times is not None:
            return times
    return numbers


def as_dates(numbers: "pd.Series[Any]") -> "pd.Series[Any]":
    """Each number in the unit that its size shows, or NaT."""
    dates = pd.Series(pd.NaT, numbers.index, dtype="datetime64[us]")
    for part in _by_unit(numbers):
        dates[part.index] = part
    return dates


def parse_digits(numbers: "pd.Series[Any]", date_format: str) -> "pd.Series[Any]":
    """Dates from whole numbers, which have lost any leading zero. NaT where the format does not fit."""
    width = len(date_format.replace("%Y", "YYYY"))
    digits = numbers.clip(-1, 1e15).astype("int64").astype(str).str.zfill(width)
    dates = pd.to_datetime(digits, format=date_format, errors="coerce").dt.as_unit("us")
    return dates.where(dates.dt.year.between(1900, 2099) & (numbers % 1 == 0))


def _by_unit(numbers: "pd.Series[Any]") -> list["pd.Series[Any]"]:
    """For each unit that occurs, the dates of its rows."""
    numbers = numbers.astype(float)
    seconds = [(numbers[numbers.between(*_SERIAL_DAYS)] - _SERIAL_OF_1970) * _SECONDS_A_DAY]
    for per_second in (1, 1e3, 1e6, 1e9):
        scaled = numbers / per_second
        seconds.append(scaled[scaled.between(*_UNIX_SECONDS)])
    parts = [(part * 1e6).round().astype("int64").astype("datetime64[us]") for part in seconds]
    for scale, date_format in ((1, "%Y%m%d"), (1e4, "%Y%m%d%H%M"), (1e6, "%Y%m%d%H%M%S")):
        in_range = numbers.between(19e6 * scale, 21e6 * scale)
        if in_range.any():
            parts.append(parse_digits(numbers[in_range], date_format).dropna())
    return [part for part in parts if len(part)]


def _in_one_unit(numbers: "pd.Series[Any]", where: str) -> "pd.Series[Any] | None":
    """None unless the column mixes units, as when a log changed from seconds to milliseconds."""
    parts = _by_unit(numbers)
    if len(parts) < 2 or 2 * sum(map(len, parts)) <= len(numbers):
        return None
    dates: pd.Series[Any] = pd.concat(parts).reindex(numbers.index)
    if dates.isna().any():
        complaint = (
            "is in no known unit, and the other times are in several. Correct it, or set "
            f'data.date_format = "{PLAIN_NUMBERS}" if a larger number is always later.'
        )
        refuse(numbers, dates.isna(), where, complaint)
    return dates


def _compact_dates(numbers: "pd.Series[Any]", where: str) -> "pd.Series[Any] | None":
    """None unless the numbers are dates such as 25122022."""
    digits = len(str(int(numbers.max())))
    width = digits + digits % 2
    sample = numbers.iloc[:: max(1, len(numbers) // _ROWS_TO_TRY)]
    texts = {f"{number:0{width}.0f}" for number in sample.tolist()}
    likely = [name for name in _COMPACT_FORMATS.get(width, ()) if _fits_most(texts, name)]
    if all(name.startswith("%Y") for name in likely):
        return None  # no dates, or dates that are in order as numbers
    distinct = numbers.drop_duplicates()
    readings = {name: parse_digits(distinct, name) for name in likely}
    fitting = {name: dates for name, dates in readings.items() if dates.notna().all()}
    if not fitting:
        best = max(readings, key=lambda name: readings[name].count())
        # Counters and Unix times resemble dates by chance. With the year first, dates are in order anyway.
        if width in (6, 10) or best.lower().startswith("%y"):
            return None
        complaint = (
            f"is not a date like the others ({best}). Correct it, or set "
            f'data.date_format = "{PLAIN_NUMBERS}" if a larger number is always later.'
        )
        refuse(distinct, readings[best].isna(), where, complaint)
    may_be_unix_time = distinct.between(*_UNIX_SECONDS).all()
    may_be_serial = digits == 5
    if may_be_unix_time or may_be_serial:
        fitting = {PLAIN_NUMBERS: distinct, **fitting}
    return spread(only_order(fitting, distinct, where), numbers)


def _fits_most(texts: set[str], date_format: str) -> bool:
    fitting = 0
    for text in texts:
        with suppress(ValueError):
            fitting += 1900 <= datetime.strptime(text, date_format).year < 2100
    return 2 * fitting > len(texts)
