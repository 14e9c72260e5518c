"""The two tables of a log, from files or DataFrames alike."""

from typing import Any

import attrs
import pandas as pd

from cfxkit import InputError
from cfxkit_datasets.columns import INTERACTIONS, ITEMS, NoTextError, Reading, Table
from cfxkit_datasets.files import read_table
from cfxkit_datasets.numeric_times import as_dates
from cfxkit_datasets.roles import time_roles
from cfxkit_datasets.times import parse_times
from cfxkit_datasets.values import parse_ratings


def read_interactions(source: Any, reading: Reading, date_format: str | None) -> Table:
    table = read_table(source, INTERACTIONS, reading)
    cells = table.cells
    where = table.where
    if cells.empty:
        raise InputError(f"{where} holds no interactions.")
    for role in INTERACTIONS.required:
        missing = cells[role] == ""
        if missing.any():
            raise InputError(
                f"{where}, row {missing.idxmax()}: the {role} is missing. Fill it in or delete the row."
            )
    for role in ("rating", "weight"):
        if role in cells:
            cells[role] = parse_ratings(cells[role], where)
    if "timestamp" in cells:
        parts = [cells.pop(role) for role in time_roles(list(cells.columns))]
        cells["timestamp"] = parse_times(parts, where, date_format)
    return attrs.evolve(table, cells=cells.dropna(axis=1, how="all"))


def joined(parts: dict[str, Table]) -> pd.DataFrame:
    """One log from a table for each split."""
    names = [name for name in ("train", "validation", "test") if name in parts]
    frames = [parts[name].cells.assign(split=name) for name in names]
    train = parts["train"].cells
    if any("timestamp" in frame for frame in frames):
        for frame, times in zip(frames, _on_one_scale(frames), strict=True):
            frame["timestamp"] = times
    whole = pd.concat(frames, ignore_index=True)
    whole = whole[[name for name in whole if name in train or name in ("split", "review", "timestamp")]]
    return whole.fillna({"review": ""})


def read_items(source: Any, reading: Reading) -> Table:
    table = read_table(source, ITEMS, reading)
    if len(table.cells.columns) == 1:
        raise NoTextError(f"{table.where}: found no title or description column. Name one in {ITEMS.option}.")
    if "title" in table.cells:
        table.cells["title"] = [" ".join(title.split()) for title in table.cells["title"]]
    return table


def with_descriptions(items: pd.DataFrame | None, table: Table, used: "pd.Series[str]") -> pd.DataFrame:
    """`items` with a second table's descriptions after its own, and with any titles that it lacks."""
    if not table.cells["item"].isin(used).any():
        raise InputError(
            f"{table.where}: none of its IDs occurs among the interactions' items, such as {used.iloc[0]!r}."
        )
    if items is None:
        return table.cells
    listed = _by_item(items)
    added = _by_item(table.cells)
    merged = listed.combine_first(added)
    if "description" in listed:
        both = listed["description"].str.rstrip(".") + ". " + added["description"]
        merged["description"] = both.combine_first(merged["description"])
    return merged.fillna("").reset_index()


def _by_item(items: pd.DataFrame) -> pd.DataFrame:
    return items.drop_duplicates("item").set_index("item").replace("", None)


def _on_one_scale(frames: list[pd.DataFrame]) -> list["pd.Series[Any]"]:
    """The splits' times. Where they cannot be compared, each split comes after the one before."""
    if all("timestamp" in frame for frame in frames):
        times = [frame["timestamp"] for frame in frames]
        dates = [column if column.dtype.kind in "mM" else as_dates(column) for column in times]
        dated = [column.dtype.kind == "M" and column.notna().all() for column in dates]
        if all(dated):
            return dates
        if not any(dated) and all(column.dtype.kind in "biuf" for column in times):
            return times
    ranks = []
    rows_before = 0
    for frame in frames:
        within = frame["timestamp"].rank() if "timestamp" in frame else pd.Series(1.0, frame.index)
        ranks.append(rows_before + within)
        rows_before += len(frame)
    return ranks
