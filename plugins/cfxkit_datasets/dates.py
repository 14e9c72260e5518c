"""Dates that are written as text, with or without a time of day."""

import warnings
from typing import Any

import pandas as pd

from cfxkit_datasets.ambiguity import only_order
from cfxkit_datasets.clocks import check_missing_zones, extract, since_midnight, split_clocks
from cfxkit_datasets.numeric_times import as_dates
from cfxkit_datasets.values import matches, refuse, spread

_WEEKDAY = r"\b(?:mon|tue|wed|thu|fri|sat|sun)(?:day|s|sday|nesday|r|rs|rsday|urday)?\b\.?"
# What may surround a date: a weekday, the T or "at" before a time, and punctuation.
_AROUND = rf"{_WEEKDAY}|\b(?:at|um|uhr)\b|^[\s,']+|[\s,:_@.-]+$"
_THREE_NUMBERS = r"^(?P<first>\d+)(?P<mark>[-/., 年년]+)(?P<second>\d\d?)[-/., 月월]+(?P<third>\d+)[日일]?$"
_MONTH_AND_YEAR = r"\d{4}[-/.]\d\d?|\d\d?[-/.]\d{4}|\d{4}-?q\d"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WITH_A_YEAR = r".*\d{4}.*|\D*\d+\D+\d\d"
_ORDERS = {"%d{0}%m{0}{1}": (2, 1, 0), "%m{0}%d{0}{1}": (2, 0, 1), "{1}{0}%m{0}%d": (0, 1, 2)}
"""By the pattern of its format, where an order has the year, the month and the day."""


def parse_dates(cells: "pd.Series[str]", where: str) -> "pd.Series[Any]":
    """Times in UTC. Every cell must give one, and the order must be the same however they can be read."""
    parts = split_clocks(cells)
    days = _bare_days(parts["day"].drop_duplicates())
    if (days == "").any():
        complaint = (
            'has no date. Name both columns in data.columns, as in timestamp = "day + time", '
            'or set data.date_format, such as "%H:%M", if all rows are from one day.'
        )
        refuse(cells[days.index], days == "", where, complaint)
    readings = _readings(days)
    fitting = {name: dates for name, dates in readings.items() if dates.notna().all()}
    if not fitting:
        best = max(readings.values(), key=pd.Series.count)
        complaint = (
            "is not a number or date like the others. Write it with its year, as in 2023-12-25, "
            "or say how to read it in data.date_format."
        )
        refuse(cells[days.index], best.isna(), where, complaint)
    clocks = since_midnight(parts, cells, where)
    candidates = {name: spread(dates, parts["day"]) + clocks for name, dates in fitting.items()}
    times = only_order(candidates, cells, where)
    check_missing_zones(times, parts, cells, where)
    return times


def with_day_format(cells: "pd.Series[str]", day_format: str, where: str) -> "pd.Series[Any]":
    """For a format that describes only the date, in cells that may also have a time of day."""
    parts = split_clocks(cells)
    days = _bare_days(parts["day"].drop_duplicates())
    dates = pd.to_datetime(days, format=day_format, errors="coerce", utc=True).dt.tz_localize(None)
    return spread(dates, parts["day"]) + since_midnight(parts, cells, where)


def looks_like_dates(cells: "pd.Series[str]") -> bool:
    """Whether most cells are dates under some reading. Short numbers do not count."""
    cells_to_try = cells[~matches(cells, r"\D*|\d{0,7}(?:[.,]\d+)?")]
    if 2 * len(cells_to_try) <= len(cells):
        return False
    days = _bare_days(split_clocks(cells_to_try)["day"])
    return 2 * max(dates.count() for dates in _readings(days).values()) > len(cells)


def _bare_days(days: "pd.Series[str]") -> "pd.Series[str]":
    days = days.str.replace(r"(\d)t\s*$", r"\1", regex=True)
    for _ in range(2):  # taking a weekday away uncovers its comma
        days = days.str.replace(_AROUND, "", regex=True)
    return days


def _readings(days: "pd.Series[str]") -> dict[str, "pd.Series[Any]"]:
    """By date format, the days' dates, with NaT where the format does not fit."""
    days = days.str.replace(r"^(\d\d)(\d\d)((?:19|20)\d\d)$", r"\1/\2/\3", regex=True)
    fields = extract(days, _THREE_NUMBERS)
    three_numbers = matches(fields["first"], r"\d+")
    year_first = matches(fields["first"], r"\d{4}")
    clear = _clear_dates(days[~three_numbers]).reindex(days.index)
    clear = clear.fillna(_in_order(fields[year_first], (0, 1, 2)))
    unclear = fields[three_numbers & ~year_first]
    if unclear.empty:
        return {"%Y-%m-%d": clear}
    mark = unclear["mark"].iloc[0]
    year = "%Y" if matches(unclear["third"], r"\d{4}").all() else "%y"
    readings = {
        pattern.format(mark, year): clear.fillna(_in_order(unclear, order))
        for pattern, order in _ORDERS.items()
    }
    day_first, month_first, _ = readings
    if mark == "." and readings[day_first].notna().all():
        del readings[month_first]  # no country writes dots with the month first
    return readings


def _in_order(fields: pd.DataFrame, order: tuple[int, int, int]) -> "pd.Series[Any]":
    year, month, day = (fields[("first", "second", "third")[at]] for at in order)
    text = year + "-" + month + "-" + day
    long_years = pd.to_datetime(text[matches(year, r"\d{4}")], format="%Y-%m-%d", errors="coerce")
    short_years = pd.to_datetime(text[matches(year, r"\d\d")], format="%y-%m-%d", errors="coerce")
    return long_years.dt.as_unit("us").reindex(text.index).fillna(short_years.dt.as_unit("us"))


def _clear_dates(days: "pd.Series[str]") -> "pd.Series[Any]":
    """Dates with the name of a month, months of a year, and numbers among dates."""
    dates = as_dates(days[matches(days, r"\d+(?:\.\d+)?")].astype(float)).reindex(days.index)
    named = matches(days, f".*{_MONTH}.*") & matches(days, _WITH_A_YEAR) & matches(days, ".{0,40}")
    worded = days[named | matches(days, _MONTH_AND_YEAR)].str.replace(r"^(\d+)\.(\d+)$", r"\1/\2", regex=True)
    # The first cell's format is fast, and is safe with a long year. The rest is read one by one.
    dates = dates.fillna(_by_pandas(worded[matches(worded, r".*\d{4}.*")], None))
    return dates.fillna(_by_pandas(worded[dates[worded.index].isna()], "mixed"))


def _by_pandas(days: "pd.Series[str]", date_format: str | None) -> "pd.Series[Any]":
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # pandas infers a format only from month names with a capital.
        dates = pd.to_datetime(days.str.title(), format=date_format, errors="coerce", utc=True)
    dates = dates.dt.tz_localize(None).dt.as_unit("us")
    return dates[dates.dt.year >= 1000]
