"""Which columns of a log hold its times. Both names and values count."""

import functools
import re
from collections.abc import Callable, Sequence

import pandas as pd

from cfxkit import ColumnError
from cfxkit_datasets.columns import INTERACTIONS, NO_COLUMN
from cfxkit_datasets.dates import looks_like_dates
from cfxkit_datasets.values import distinct_text, is_given, matches

Sample = Callable[[int], "pd.Series[str]"]
"""From a column's position to its first cells."""

# The patterns are matched against names without case or punctuation.
_EVENT = (
    r"(?:order|purchase|buy|bought|sale|sold|transaction|trans|txn|invoice|checkout|booking|booked|event|action"
    r"|activity|interaction|behaviou?r|click|view|visit|watch|play|listen|stream|read|rating|rate|review|like"
    r"|add|create|creation|log|logged|occurred|record|session|start|request|submit|submitted|post|checkin)(?:e?d)?"
)
_FILLER = r"(?:unix|epoch|utc|gmt|local|iso|ms|millis|s|sec|seconds|of|last)"
_MOMENT = r"(?:timestamp|tstamp|datetime|date|dat|datum|fecha|zeitstempel|ts|dt|at|on|when|epoch|unix|utc|t)"
_PERIOD = r"(?:time|day|week|month|year|hour|created|data)"
_NAMES_A_MOMENT = re.compile(f"(?:{_EVENT}|{_FILLER}|t)*{_MOMENT}(?:{_EVENT}|{_FILLER})*")
_NAMES_A_PERIOD = re.compile(f"(?:{_EVENT}|{_FILLER})*{_PERIOD}(?:{_EVENT}|{_FILLER})*")
_NAMES_A_CLOCK = re.compile(
    f"(?:{_EVENT}|{_FILLER})*(?:time|timestamp|hour|clock|uhrzeit|zeit|hora|heure)(?:ofday|{_FILLER})*"
)
_NAMES_A_DURATION = re.compile(r"(?:view|visit|watch|play|listen|stream|read|session)(?:ed)?(?:time|hour).*")
_NAMES_AN_ID = re.compile(r".*(?:id|no|number|key|code|isbn|asin|sku|phone)")
_CLOCK = r"(?i:(?:0 days )?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[-+\w:. ]*)|\d\d?\s*[ap]m)"
_SMALL_NUMBER = r"\d{1,6}(?:[.,]\d+)?"
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_ROWS_TO_JUDGE = 50


def find_time_columns(header: Sequence[str], names: dict[int, str], sample: Sample, where: str) -> list[int]:
    """The positions of the time or of its parts, among the columns in `names`, which have no other role."""
    usual = [at for at in INTERACTIONS.usual("timestamp", header) if at in names]
    if len(names) == len(usual) <= 1:
        return usual
    clock_named = [at for at, name in names.items() if _NAMES_A_CLOCK.fullmatch(name)]

    @functools.cache
    def cells(at: int) -> "pd.Series[str]":
        text = distinct_text(sample(at).iloc[:_ROWS_TO_JUDGE].reset_index(drop=True))
        return text[is_given(text)]

    clocks = [at for at in clock_named if _is_time_of_day(names[at], cells(at))]
    others = [name if at in names and at not in clocks else "" for at, name in enumerate(header)]
    found = [at for at in INTERACTIONS.usual("timestamp", others) if not cells(at).empty]
    found = found or [at for at in names if at not in clocks and _is_time_of_event(names[at], cells(at))]
    if len(found) > 1:
        choices = " or ".join(f"{header[at]!r} (position {at})" for at in found)
        _ask(f"{where}: the timestamp could be {choices}.", "Choose one in data.columns.")
    by_name = {name: at for at, name in names.items()}
    if found:
        clock = _clock_for(found[0], clocks, names, cells(found[0]))
        finer = ["minute", "second", "ampm"] if clock == [by_name.get("hour")] else ["ampm"]
        return found + clock + [by_name[name] for name in finer if clock and name in by_name]
    if all(part in by_name for part in _CALENDAR[:3]):
        parts = [by_name[part] for part in _CALENDAR if part in by_name]
        return parts if len(parts) > 3 else parts + clocks[:1]
    suspects = [at for at in names if at not in usual and _may_be_time(names[at], cells(at))]
    if suspects:
        at = suspects[0]
        column = f'"{header[at]}"' if header[at] else at
        _ask(
            f"{where}: the column {column}, with values such as {cells(at).iloc[0]!r:.60}, "
            "looks like a time, but may not be the interaction's.",
            f"Set data.columns = {{ timestamp = {column} }} to order the rows by it, "
            f'or timestamp = "{NO_COLUMN}" to keep the order of the file.',
        )
    return usual[:1]


def _ask(cause: str, advice: str) -> None:
    raise ColumnError(cause, advice, INTERACTIONS.table, ["timestamp"])


def _is_time_of_day(name: str, cells: "pd.Series[str]") -> bool:
    if cells.empty:
        return False
    if name == "time" or name.endswith(("hour", "ofday")):
        return bool(matches(cells, f"{_CLOCK}|{_SMALL_NUMBER}").all())
    return bool(matches(cells, _CLOCK).all())


def _clock_for(date: int, clocks: list[int], names: dict[int, str], dates: "pd.Series[str]") -> list[int]:
    """The column, if any, with the time of day that the dates lack."""
    has_clock = matches(dates, r".*\d:\d\d.*|\d{9,}.*") & ~matches(dates, r".*[ T]00:00(?::00)?")
    if has_clock.any():
        return []
    fellows = [at for at in clocks if names[at] == names[date].replace("date", "time")]
    return (fellows or [at for at in clocks if not _NAMES_A_DURATION.fullmatch(names[at])])[:1]


def _is_time_of_event(name: str, cells: "pd.Series[str]") -> bool:
    if cells.empty:
        return False
    if _NAMES_A_MOMENT.fullmatch(name) and re.search("date|stamp", name):
        return True
    named = _NAMES_A_MOMENT.fullmatch(name) or _NAMES_A_PERIOD.fullmatch(name)
    return bool(named) and looks_like_dates(cells)


def _may_be_time(name: str, cells: "pd.Series[str]") -> bool:
    if cells.empty or _NAMES_AN_ID.fullmatch(name):
        return False
    if looks_like_dates(cells):
        return True
    if _NAMES_A_DURATION.fullmatch(name) or not matches(cells, r".*\d.*").all():
        return False
    named = _NAMES_A_MOMENT.fullmatch(name) or _NAMES_A_PERIOD.fullmatch(name)
    return bool(named or re.search("^date|date$|timestamp", name))
