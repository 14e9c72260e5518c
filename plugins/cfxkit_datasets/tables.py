"""The two tables of a log, from files or DataFrames alike."""

from pathlib import Path
from typing import Any

import pandas as pd

from cfxkit import InputError
from cfxkit_datasets.columns import DESCRIPTIONS, INTERACTIONS, ITEMS, ColumnMap, Schema, locate
from cfxkit_datasets.delimited import read_delimited
from cfxkit_datasets.values import parse_ratings, parse_times


def read_interactions(
    source: Any, mapping: ColumnMap, separator: str | None, encoding: str | None, date_format: str | None
) -> pd.DataFrame:
    table, where = _columns(source, INTERACTIONS, mapping, separator, encoding)
    if table.empty:
        raise InputError(f"{where} holds no interactions.")
    for role in INTERACTIONS.required:
        if (missing := table[role] == "").any():
            raise InputError(
                f"{where}, row {missing.idxmax()}: the {role} is missing. Fill it in or delete the row."
            )
    if "rating" in table:
        table["rating"] = parse_ratings(table["rating"], where)
    if "timestamp" in table:
        table["timestamp"] = parse_times(table["timestamp"], where, date_format)
    return table.dropna(axis=1, how="all")


def read_items(source: Any, mapping: ColumnMap, encoding: str | None) -> pd.DataFrame:
    table, where = _columns(source, ITEMS, mapping, None, encoding)
    if len(table.columns) == 1:
        raise InputError(f"{where}: found no title or description column. Name one in {ITEMS.option}.")
    if "title" in table:
        table["title"] = [" ".join(title.split()) for title in table["title"]]
    return table


def with_descriptions(
    items: pd.DataFrame | None, source: Any, used: "pd.Series[str]", encoding: str | None
) -> pd.DataFrame:
    """`items` with a second table's descriptions after its own, and with any titles that it lacks."""
    table, where = _columns(source, DESCRIPTIONS, {}, None, encoding)
    if not table["item"].isin(used).any():
        raise InputError(
            f"{where}: none of its IDs occurs among the interactions' items, such as {used.iloc[0]!r}."
        )
    if items is None:
        return table
    own, added = (part.drop_duplicates("item").set_index("item").replace("", None) for part in (items, table))
    merged = own.combine_first(added)
    if "description" in own:
        both = own["description"].str.rstrip(".") + ". " + added["description"]
        merged["description"] = both.combine_first(merged["description"])
    return merged.fillna("").reset_index()


def _columns(
    source: Any, schema: Schema, mapping: ColumnMap, separator: str | None, encoding: str | None
) -> tuple[pd.DataFrame, str]:
    """A column for each role found, and what to call the source in a message."""
    if isinstance(source, Path):
        return read_delimited(source, schema, mapping, separator, encoding), str(source)
    where = f"The {schema.table} DataFrame"
    levels = [name for name in source.index.names if name is not None and name not in source.columns]
    frame = (source.reset_index(levels) if levels else source).reset_index(drop=True)
    positions = locate(schema, [str(name) for name in frame.columns], mapping, where)
    columns = {role: frame.iloc[:, at] for role, at in positions.items()}
    numeric = ("rating", "timestamp")
    return pd.DataFrame(
        {role: cells if role in numeric else _as_text(cells) for role, cells in columns.items()}
    ), where


def _as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """As a file would hold it: pandas makes 7 into 7.0 wherever a column has a gap."""
    codes, distinct = pd.factorize(column)
    words = [
        str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
        for value in distinct
    ]
    return pd.Series([*words, ""], dtype=object).take(codes).set_axis(column.index)
