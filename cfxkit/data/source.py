"""What a dataset component is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from attrs import field, frozen, validators

from cfxkit.base.options import option

if TYPE_CHECKING:
    import pandas as pd


@frozen(eq=False)
class Log:
    """Raw data, in file order."""

    interactions: "pd.DataFrame"
    """Columns `user` and `item` as strings. Optionally: numeric `rating`, `timestamp` and `weight`; `review`;
    `split`, of "train", "validation" or "test"; and `sequence`, the order of a recommender's own rows.
    """
    items: "pd.DataFrame | None" = None
    """Column `item`, and optionally `title` and `description`, all as strings."""
    columns: Mapping[str, str | int] = field(factory=dict)
    """By role, the column that the interactions were read from."""
    dropped: Mapping[str, int] = field(factory=dict)
    """By cause, in words that follow "7 rows", how many were left out."""


class Identifiable:
    """What every kind of component has."""

    __slots__ = ()

    name: str | None = None
    """What to call it where no hook names it, if not by its class."""

    def identity(self) -> Any:
        """A plain value that changes whenever its behaviour does. A recommender's may take the data too.

        A class of a package or file needs none, unless it holds more than its options. Without one, the
        results of any other component are not cached.
        """
        return None


@frozen(kw_only=True)
class DataSource(Identifiable, ABC):
    """Reads a log. Core then filters and splits it, by the options that every source shares."""

    min_rating: float | None = option(None, "Keep only interactions rated at least this.")
    k_core: int = option(
        1, "Keep only users and items with at least this many interactions.", validators.ge(1)
    )
    split: Literal["none", "leave-last", "temporal", "given"] | None = option(
        None, "What is held out to measure accuracy. Default: none, unless the data comes in split files."
    )

    repeats: Literal["last", "sum", "keep"] | None = option(
        None,
        "A repeated user-item pair counts as its last row, as the sum of its weights, or as separate events. "
        "Default: sum if there is a weight column, and else last.",
    )

    @abstractmethod
    def read(self) -> Log: ...
