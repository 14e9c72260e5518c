"""What may be recommended to a user, and what an explanation may cite."""

import numpy as np
from attrs import Factory, frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.data.dataset import Dataset


def _no_items() -> Indices:
    return np.empty(0, np.int64)


@frozen(eq=False)
class Eligibility:
    """Every rank, list and replacement is among the items that this allows."""

    data: Dataset
    never_recommended: Indices = Factory(_no_items)
    never_cited: Indices = Factory(_no_items)

    def barred(self, user: int) -> Indices:
        """The items that this user may not be recommended: the history, and what the rules exclude."""
        history = self.data.train.of(user)
        return np.append(history, self.never_recommended) if len(self.never_recommended) else history

    def has_candidates(self, user: int) -> bool:
        barred = self.barred(user)
        return len(barred) < self.data.n_items or len(np.unique(barred)) < self.data.n_items

    def masked(self, scores: Floats, users: Indices) -> Floats:
        """A copy of `scores` [users, all items], with -inf for each user's barred items."""
        scores = scores.astype(np.result_type(scores, np.float32))
        rows, owners = self.data.train.rows(users)
        scores[owners, self.data.train.items[rows]] = -np.inf
        scores[:, self.never_recommended] = -np.inf
        return scores

    def allows(self, users: Indices, items: Indices) -> Mask:
        """Pair by pair, whether the item may be recommended."""
        allowed: Mask = (self.data.train.find(users, items) < 0) & ~np.isin(items, self.never_recommended)
        return allowed

    def citable(self, items: Indices) -> Mask:
        if not len(self.never_cited):
            return np.ones(len(items), bool)
        return ~np.isin(items, self.never_cited)
