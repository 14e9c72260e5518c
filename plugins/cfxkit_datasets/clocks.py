"""Times of day, with AM and PM and time zones."""

from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from cfxkit_datasets.values import matches, refuse, spread

_HALF_DAY = r"[ap]\.?m\b\.?"
_CLOCK = rf"\d{{1,2}}:\d\d?(?::\d\d?(?:[.,:]\d+)?)?(?:\s*{_HALF_DAY})?|\d{{1,2}}\s*{_HALF_DAY}"
_OFFSET = r"(?:utc|gmt)?\s*[-+]\d{1,2}(?::?\d\d)?\b"
_ZONE_NAME = r"[a-z]+/[a-z_/]+|(?:z|utc|msk|[a-z]{1,4}t)\b"
_PARTS = rf"^(?P<before>|.*?[^\d.])(?P<clock>{_CLOCK})\s*(?P<zone>{_OFFSET}|{_ZONE_NAME})?(?P<after>.*)$"
_CLOCK_FIELDS = r"^(?P<hour>\d+):?(?P<minute>\d*):?(?P<second>\d*)[.,:]?(?P<fraction>\d*)\s*(?P<half>[ap]?)"
# Other spellings of a time of day, and what they are rewritten as.
_RESPELLINGS = {
    r"[\x{a0}\x{202f}]": " ",
    r"\s*(\([^()]*\)|\[[^\[\]]*\])$": "",
    r"([-+]\d{4}) [a-z]{3,5}$": r"\1",
    r"^(\d{8}|\d{4}-\d\d-\d\d)[t _](\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r"^(\d{8}|\d{4}-\d\d-\d\d)[t _](\d\d)(\d\d)": r"\1 \2:\3",
    r"^(\d{4})[:_](\d\d)[:_](\d\d)": r"\1-\2-\3",
    r"^(\d{4}-\d\d-\d\d)[-_](\d\d)[-_.](\d\d)[-_.](\d\d)": r"\1 \2:\3:\4",
    r"(\d{4},? |\w[-/.]\d\d,? |\dt)(\d{1,2})[.-](\d\d)[.-](\d\d)": r"\1\2:\3:\4",
    r"(\d{4},? |\w[-/.]\d\d,? |\dt)(\d{1,2})[.h](\d\d)": r"\1\2:\3",
    r" ([ap]m) (\d[\d:]+)$": r" \2 \1",
}
# Hours ahead of UTC. IST is left out, as India, Ireland and Israel all use it.
_ZONES = {
    **{"z": 0, "utc": 0, "ut": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2},
    **{"eest": 3, "msk": 3, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12},
    **{"nzdt": 13, "edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
    **{"akdt": -8, "akst": -9, "hst": -10},
}
_NORTH_AMERICAN = {"edt", "est", "cdt", "mdt", "mst", "pdt", "pst"}


def split_clocks(cells: "pd.Series[str]") -> pd.DataFrame:
    """Each cell's `day`, `clock` and `zone` as text in lower case, empty where it has none."""
    text = compute.utf8_lower(pa.array(cells))
    for pattern, replacement in _RESPELLINGS.items():
        text = compute.replace_substring_regex(text, pattern, replacement)
    lowered = pd.Series(text, cells.index, dtype="string[pyarrow]")
    parts = extract(lowered, _PARTS)
    rest = parts["before"] + " " + parts["after"]
    parts["day"] = rest.where(parts["clock"] != "", lowered)
    return parts[["day", "clock", "zone"]]


def extract(cells: "pd.Series[str]", pattern: str) -> pd.DataFrame:
    """A column of text for each named group, empty where it does not match."""
    found = compute.extract_regex(pa.array(cells), pattern)
    groups = {group.name: compute.struct_field(found, group.name).fill_null("") for group in found.type}
    return pd.DataFrame(
        {name: pd.Series(text, cells.index, "string[pyarrow]") for name, text in groups.items()}
    )


def since_midnight(parts: pd.DataFrame, cells: "pd.Series[str]", where: str) -> "pd.Series[Any]":
    """How long after its day's midnight in UTC each cell is."""
    seconds = spread(_seconds(parts["clock"].drop_duplicates()), parts["clock"])
    if seconds.isna().any():
        refuse(cells, seconds.isna(), where, "has no valid time of day.")
    zones = parts["zone"].drop_duplicates()
    hours_ahead = _hours_ahead(zones)
    if hours_ahead.isna().any() and (zones != "").sum() > 1:
        complaint = "has a time zone that is unknown or ambiguous. Write an offset, such as +05:30."
        refuse(cells[zones.index], hours_ahead.isna(), where, complaint)
    seconds -= 3600 * spread(hours_ahead.fillna(0), parts["zone"])
    return (seconds * 1e6).round().astype("int64").astype("timedelta64[us]")


def check_missing_zones(
    times: "pd.Series[Any]", parts: pd.DataFrame, cells: "pd.Series[str]", where: str
) -> None:
    """Where only some times have a zone, the order must not depend on the zone of the others."""
    zoned = parts["zone"] != ""
    unzoned = ~zoned & (parts["clock"] != "")
    if not (zoned.any() and unzoned.any()):
        return
    earliest = times.mask(unzoned, times - pd.Timedelta(hours=14))[zoned | unzoned].rank()
    latest = times.mask(unzoned, times + pd.Timedelta(hours=12))[zoned | unzoned].rank()
    moved = (earliest != latest).reindex(cells.index, fill_value=False) & unzoned
    if moved.any():
        complaint = "has no time zone while other times have one, and the order depends on it. Add its zone."
        refuse(cells, moved, where, complaint)


def _seconds(clocks: "pd.Series[str]") -> "pd.Series[float]":
    fields = extract(clocks, _CLOCK_FIELDS)
    hour, minute, second = (("0" + fields[name]).astype(float) for name in ("hour", "minute", "second"))
    fraction = ("0." + fields["fraction"] + "0").astype(float)
    twelve_hour = (fields["half"] != "").astype(bool) & (hour <= 12)
    hour = hour.mask(twelve_hour, hour % 12)
    hour = hour.mask(twelve_hour & (fields["half"] == "p").astype(bool), hour + 12)
    valid = (hour <= 24) & (minute < 60) & (second <= 60)
    return (3600 * hour + 60 * minute + second + fraction).where(valid)


def _hours_ahead(zones: "pd.Series[str]") -> "pd.Series[float]":
    known = {**_ZONES, "": 0}
    if not zones.isin(_NORTH_AMERICAN).any():
        del known["cst"]  # China's, too
    fields = extract(zones, r"(?P<sign>[-+])(?P<hours>\d\d??):?(?P<minutes>\d\d)?$")
    size = ("0" + fields["hours"]).astype(float) + ("0" + fields["minutes"]).astype(float) / 60
    offsets = size.mask(matches(fields["sign"], "-"), -size)
    return offsets.where(matches(fields["sign"], "[-+]"), zones.astype(object).map(known).astype(float))
