"""Interactions grouped by user."""

from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask, stable_order


@frozen(eq=False, slots=False)
class Histories:
    """Each user's items, oldest first, as compressed rows: user u owns rows offsets[u]:offsets[u + 1]."""

    offsets: Indices
    items: Indices
    ratings: Floats
    """One for each row; all 1 where the log has no ratings."""
    weights: Floats | None = None
    """One for each row, such as a count of plays; None where every row counts as 1."""

    @classmethod
    def group(
        cls, users: Indices, items: Indices, ratings: Floats, n_users: int, weights: Floats | None = None
    ) -> "Histories":
        """Group rows by user, keeping each user's rows in the order given."""
        order = stable_order(users)
        offsets = np.concatenate([[0], np.bincount(users, minlength=n_users).cumsum()])
        return cls(offsets, items[order], ratings[order], None if weights is None else weights[order])

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    @cached_property
    def users(self) -> Indices:
        """The user of each row."""
        return np.repeat(np.arange(self.n_users), self.lengths)

    @property
    def age(self) -> Indices:
        """For each row, how many of the same user's rows are newer."""
        return self.offsets[1:][self.users] - 1 - np.arange(len(self.items))

    def of(self, user: int) -> Indices:
        return self.items[self.offsets[user] : self.offsets[user + 1]]

    def weights_of(self, user: int) -> Floats:
        if self.weights is None:
            return np.ones(self.lengths[user], np.float32)
        return self.weights[self.offsets[user] : self.offsets[user + 1]]

    def matrix(self, n_items: int, weighted: bool = False) -> Any:
        """A SciPy CSR array [users, items] of ones, or of the weights."""
        from scipy import sparse

        values = np.ones(len(self.items), np.float32)
        if weighted and self.weights is not None:
            values *= self.weights
        indices = self.items.astype(np.int32), self.offsets.astype(np.int32)
        return sparse.csr_array((values, *indices), (self.n_users, n_items))

    def with_user(self, items: Indices, ratings: Floats) -> "Histories":
        """With one more user, last, whose events each have the weight 1."""
        offsets = np.append(self.offsets, len(self.items) + len(items))
        weights = None if self.weights is None else np.append(self.weights, np.ones_like(ratings))
        return Histories(offsets, np.append(self.items, items), np.append(self.ratings, ratings), weights)

    def find(self, users: Indices, items: Indices) -> Indices:
        """The row of each pair, or -1 where there is none."""
        keys, order = self._sorted_pairs
        wanted = items * self.n_users + users
        at = keys.searchsorted(wanted)
        return np.where(keys[at] == wanted, order[at], -1)

    @cached_property
    def _sorted_pairs(self) -> tuple[Indices, Indices]:
        keys = np.append(self.items * self.n_users + self.users, np.iinfo(np.int64).max)
        order = np.argsort(keys)
        return keys[order], order

    def where(self, keep: Mask) -> "Histories":
        """Only the rows marked in `keep`."""
        offsets = np.concatenate([[0], keep.cumsum()])[self.offsets]
        weights = None if self.weights is None else self.weights[keep]
        return Histories(offsets, self.items[keep], self.ratings[keep], weights)

    def rows(self, users: Indices) -> tuple[Indices, Indices]:
        """The rows of `users` in turn, and for each the position of its user in `users`."""
        lengths = self.lengths[users]
        owners = np.repeat(np.arange(len(users)), lengths)
        return np.arange(len(owners)) + (self.offsets[users] - lengths.cumsum() + lengths)[owners], owners

    def padded_rows(self, users: Indices) -> tuple[Indices, Mask]:
        """Rows as [users, longest history], and which of them are real rather than padding."""
        lengths = self.lengths[users][:, None]
        steps = np.arange(lengths.max())
        real = steps < lengths
        return np.where(real, self.offsets[users][:, None] + steps, 0), real

    def mean(self, item_values: Floats) -> Floats:
        """Each user's mean of a value given per item."""
        return np.bincount(self.users, item_values[self.items], self.n_users) / np.maximum(self.lengths, 1)
