"""The roles that columns play, and their usual names."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from cfxkit import InputError

if TYPE_CHECKING:
    import pandas as pd

ColumnMap = Mapping[str, str | int]
NO_COLUMN = "none"
"""In a `ColumnMap`, says that no column plays the role."""


class NoTextError(InputError):
    """An items table has neither titles nor descriptions."""


@frozen
class Reading:
    """What a user said about one file."""

    mapping: ColumnMap
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None


@frozen(eq=False)
class Table:
    cells: "pd.DataFrame"
    """A column for each role found, indexed by row number."""
    where: str
    """What to call the source in a message."""
    columns: ColumnMap
    """By role, the name or else the position of its column."""
    skipped: int = 0
    """Rows that are empty, comments or repeats of the header."""


@frozen
class Schema:
    table: str
    option: str | None
    """The option in which a user names this table's columns, if there is one."""
    required: tuple[str, ...]
    names: Mapping[str, tuple[str, ...]]
    """By role, groups of usual header names, surest group first. The roles are in MovieLens's order."""

    def usual(self, role: str, header: Sequence[str]) -> list[int]:
        """The columns whose names are in the surest group that has any."""
        plain_names = list(map(plain, header))
        for group in map(str.split, self.names[role]):
            found = [at for at, name in enumerate(plain_names) if name in group]
            if found:
                return found
        return []

    def recognises(self, row: Sequence[str], mapping: ColumnMap) -> int:
        """How many roles `row` names, if taken as a header."""
        return sum(bool(named(mapping.get(role), row) or self.usual(role, row)) for role in self.names)


_ITEM = (
    "itemid movieid productid bookid gameid songid trackid articleid videoid businessid parentasin",
    "item movie product book game song track article video asin isbn sku iid",
)
INTERACTIONS = Schema(
    "interactions",
    "data.columns",
    ("user", "item"),
    {
        "user": (
            "userid customerid reviewerid visitorid memberid",
            "user customer reviewer visitor uid username",
        ),
        "item": _ITEM,
        "rating": ("rating", "ratings overall stars score"),
        "timestamp": (
            "timestamp unixreviewtime",
            "datetime date time ts unixtime eventtime createdat ratedat watchedat purchasedat reviewtime",
        ),
        "review": ("reviewtext", "reviewbody", "review", "text"),
        "weight": ("weight",),
    },
)
ITEMS = Schema(
    "items",
    "data.item_columns",
    ("item",),
    {
        "item": ("itemid", *_ITEM, "id"),
        "title": ("title", "movietitle itemtitle booktitle producttitle name itemname productname"),
        "description": ("description", "plot overview summary synopsis intro", "genres"),
    },
)
DESCRIPTIONS = Schema("descriptions", None, ("item", "description"), ITEMS.names)


def named(name: str | int | None, header: Sequence[str]) -> list[int]:
    """The columns with exactly this name or, failing that, with it in another case or punctuation."""
    if not isinstance(name, str):
        return []
    exact = [at for at, column in enumerate(header) if column == name]
    if exact or not plain(name):
        return exact
    return [at for at, column in enumerate(header) if plain(column) == plain(name)]


@functools.lru_cache
def plain(name: str) -> str:
    """A header name without case, punctuation or RecBole's type suffix."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name.casefold())
