"""The two tables of a log, from files or DataFrames alike."""

from typing import Any

import attrs
import pandas as pd

from cfxkit import InputError
from cfxkit_datasets.columns import DESCRIPTIONS, INTERACTIONS, ITEMS, NoTextError, Reading, Table
from cfxkit_datasets.files import read_table
from cfxkit_datasets.values import parse_ratings, parse_times


def read_interactions(source: Any, reading: Reading, date_format: str | None) -> Table:
    table = read_table(source, INTERACTIONS, reading)
    cells, where = table.cells, table.where
    if cells.empty:
        raise InputError(f"{where} holds no interactions.")
    for role in INTERACTIONS.required:
        if (missing := cells[role] == "").any():
            raise InputError(
                f"{where}, row {missing.idxmax()}: the {role} is missing. Fill it in or delete the row."
            )
    if "rating" in cells:
        cells["rating"] = parse_ratings(cells["rating"], where)
    if "timestamp" in cells:
        cells["timestamp"] = parse_times(cells["timestamp"], where, date_format)
    return attrs.evolve(table, cells=cells.dropna(axis=1, how="all"))


def joined(parts: dict[str, Table]) -> pd.DataFrame:
    """One log from a table for each split. Times need only order each split's own rows."""
    frames = [part.cells.assign(split=name) for name, part in parts.items()]
    train = parts["train"].cells
    if "timestamp" in train and not all(
        "timestamp" in own and _is_date(own) == _is_date(train) for own in frames
    ):
        frames = [
            own.assign(timestamp=own["timestamp"].rank() if "timestamp" in own else 0) for own in frames
        ]
    whole = pd.concat(frames, ignore_index=True)
    whole = whole[[name for name in whole if name in train or name in ("split", "review")]]
    return whole.fillna({"review": ""})


def read_items(source: Any, reading: Reading) -> pd.DataFrame:
    table = read_table(source, ITEMS, reading)
    if len(table.cells.columns) == 1:
        raise NoTextError(f"{table.where}: found no title or description column. Name one in {ITEMS.option}.")
    if "title" in table.cells:
        table.cells["title"] = [" ".join(title.split()) for title in table.cells["title"]]
    return table.cells


def with_descriptions(
    items: pd.DataFrame | None, source: Any, used: "pd.Series[str]", encoding: str | None
) -> pd.DataFrame:
    """`items` with a second table's descriptions after its own, and with any titles that it lacks."""
    table = read_table(source, DESCRIPTIONS, Reading({}, encoding))
    if not table.cells["item"].isin(used).any():
        raise InputError(
            f"{table.where}: none of its IDs occurs among the interactions' items, such as {used.iloc[0]!r}."
        )
    if items is None:
        return table.cells
    own, added = (
        part.drop_duplicates("item").set_index("item").replace("", None) for part in (items, table.cells)
    )
    merged = own.combine_first(added)
    if "description" in own:
        both = own["description"].str.rstrip(".") + ". " + added["description"]
        merged["description"] = both.combine_first(merged["description"])
    return merged.fillna("").reset_index()


def _is_date(frame: pd.DataFrame) -> bool:
    return pd.api.types.is_datetime64_any_dtype(frame["timestamp"])
