"""Chooses among the ways in which a column of times could be read."""

from typing import Any

import pandas as pd

from cfxkit_datasets.values import refuse

# A log with this many years, where another reading has half as many, has had its days taken for years.
_TOO_MANY_YEARS = 25


def only_order(
    readings: dict[str, "pd.Series[Any]"], cells: "pd.Series[Any]", where: str
) -> "pd.Series[Any]":
    """The first reading, if all the plausible ones put the cells in one order. Keys are date formats."""
    if len(readings) > 1:
        readings = _plausible(readings)
    first, *others = readings.values()
    for other in others:
        moved = first.rank() != other.rank()
        if moved.any():
            formats = " or ".join(f'"{name}"' for name in readings)
            year_first = any(name.lower().startswith("%y") for name in readings)
            doubt = "its year, its day or its month" if year_first else "its day or its month"
            complaint = (
                f"may have {doubt} first, and the order depends on it. Set data.date_format to {formats}."
            )
            refuse(cells, moved, where, complaint)
    return first


def _plausible(readings: dict[str, "pd.Series[Any]"]) -> dict[str, "pd.Series[Any]"]:
    if not all(map(pd.api.types.is_datetime64_any_dtype, readings.values())):
        return readings
    years = {name: times.dt.year.nunique() for name, times in readings.items()}
    limit = max(_TOO_MANY_YEARS, 2 * min(years.values()))
    return {name: times for name, times in readings.items() if years[name] < limit}
