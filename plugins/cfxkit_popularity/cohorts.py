"""Users at either end of the taste for popular items."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from cfxkit import Cohort, Context, Dataset, Floats, Indices

_ONE_IN = 5
"""Popular items are the top fifth, and each cohort is a fifth of the users."""


def popular_items(data: Dataset) -> Floats:
    """By item, 1 or 0."""
    popular = np.zeros(data.n_items)
    popular[np.argsort(-data.item_counts, kind="stable")[: max(1, data.n_items // _ONE_IN)]] = 1
    return popular


@frozen
class Niche(Cohort):
    """The 20% of users with the smallest share of popular items."""

    direction: ClassVar[int] = 1

    def members(self, context: Context) -> Indices:
        data = context.data
        # Short histories often tie at a share of 0 or 1, and mean popularity then says who is more extreme.
        ranked = np.lexsort((data.history_popularity, data.train.mean(popular_items(data))))
        return ranked[:: self.direction][: max(1, data.n_users // _ONE_IN)]


@frozen
class Blockbuster(Niche):
    """The 20% of users with the largest share of popular items."""

    direction: ClassVar[int] = -1
