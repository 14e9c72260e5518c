"""What a dataset component is."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

from attrs import frozen, validators

from cfxkit.config.options import option

if TYPE_CHECKING:
    import pandas as pd


@frozen(eq=False)
class Log:
    """Raw data, in file order."""

    interactions: "pd.DataFrame"
    """Columns `user` and `item` as strings, and optionally `review`, and numeric `rating` and `timestamp`."""
    items: "pd.DataFrame | None" = None
    """Column `item`, and optionally `title` and `description`, all as strings."""


@frozen(kw_only=True)
class DataSource(ABC):
    """Reads a log. Core then filters and splits it, by the options that every source shares."""

    min_rating: float | None = option(None, "Keep only interactions rated at least this.")
    k_core: int = option(
        1, "Keep only users and items with at least this many interactions.", validators.ge(1)
    )
    split: Literal["leave-last", "temporal", "none"] = option(
        "leave-last", "Which of each user's newest interactions are held out."
    )

    @abstractmethod
    def read(self) -> Log: ...
