"""Which column plays which role."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from cfxkit import ColumnError, InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

ColumnMap = Mapping[str, str | int]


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
        plain = list(map(_plain, header))
        for group in map(str.split, self.names[role]):
            if found := [at for at, name in enumerate(plain) if name in group]:
                return found
        return []

    def recognises(self, row: Sequence[str], mapping: ColumnMap) -> int:
        """How many roles `row` names, if taken as a header."""
        return sum(bool(_named(mapping.get(role), row) or self.usual(role, row)) for role in self.names)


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


def locate(schema: Schema, header: Sequence[str], mapping: ColumnMap, where: str) -> dict[str, int]:
    """Each role's position: as `mapping` gives it, or else by its usual names."""
    positions: dict[str, int] = {}
    for role in sorted(schema.names, key=lambda role: role not in mapping):
        wanted = mapping.get(role)
        if wanted is None:
            found = [at for at in schema.usual(role, header) if at not in positions.values()]
        else:
            found = _named(wanted, header) if isinstance(wanted, str) else [wanted][: wanted < len(header)]
            if not found:
                advice = (
                    suggest(wanted, filter(None, header))
                    if isinstance(wanted, str)
                    else "Positions start at 0."
                )
                raise InputError(f"{schema.option}.{role}: {where} has no column {wanted!r}. {advice}")
        if len(found) > 1:
            choices = " or ".join(f"{header[at]!r} (position {at})" for at in found)
            advice = f"Choose one in {schema.option}." if schema.option else "Rename one."
            raise ColumnError(f"{where}: the {role} could be {choices}.", advice, schema.table, [role])
        if found:
            positions[role] = found[0]
    if missing := [role for role in schema.required if role not in positions]:
        example = ", ".join(f'{role} = "..."' for role in missing)
        seen = f"its columns are {', '.join(map(repr, header))}" if any(header) else "it has no header"
        advice = f"Set {schema.option} = {{ {example} }}, with names or with positions from 0."
        raise ColumnError(
            f"{where}: cannot tell which column is the {' and which the '.join(missing)}; {seen}.",
            advice if schema.option else f"Give it a header with {' and '.join(schema.required)}.",
            schema.table,
            missing,
        )
    if len({positions[role] for role in schema.required}) < len(schema.required):
        raise InputError(f"{schema.option}: {' and '.join(schema.required)} must be different columns.")
    return positions


def _named(name: str | int | None, header: Sequence[str]) -> list[int]:
    if not isinstance(name, str):
        return []
    exact = [at for at, column in enumerate(header) if column == name]
    return exact or [at for at, column in enumerate(header) if _plain(column) == _plain(name) != ""]


@functools.lru_cache
def _plain(name: str) -> str:
    """A header name without case, punctuation or RecBole's type suffix."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name.casefold())
