"""What can be asked of a trained model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from cfxkit.base.arrays import Floats, Indices, Mask, spans
from cfxkit.data.dataset import Dataset
from cfxkit.data.eligibility import Eligibility
from cfxkit.models.ranking import SCORES_AT_ONCE, best_items, ranks_among

if TYPE_CHECKING:
    from torch import Tensor

Capability = Literal["what-if", "influence", "refit", "retrain", "gradient"]


class Model:
    """A trained recommender. It needs `score`, `save`, and the methods of the capabilities that it offers.

    The other methods have defaults, which a model overrides where it knows a faster way.
    """

    __slots__ = ()

    def score(self, users: Indices) -> Floats:
        """[users, all items]. Higher is better, and an item at -inf is never recommended."""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write files, never pickles, from which `Recommender.load` restores this model."""
        raise NotImplementedError

    def score_items(self, users: Indices, items: Indices) -> Floats:
        """[users, n] scores of chosen `items` [users, n]. A user may be listed more than once."""
        scores = np.empty(items.shape)
        distinct, places = np.unique(users, return_inverse=True)
        for span, block in _scored_blocks(self, distinct):
            rows = np.flatnonzero((span.start <= places) & (places < span.stop))
            scores[rows] = block[places[rows, None] - span.start, items[rows]]
        return scores

    def top_items(self, users: Indices, count: int, eligibility: Eligibility) -> tuple[Indices, Floats]:
        """[users, count] each user's best items and their scores, best first, with -inf once none is left.

        `eligibility.barred(user)` has the items to leave out. Override this to rank on a device or an index.
        """
        parts = [
            best_items(eligibility.masked(block, users[span]), count)
            for span, block in _scored_blocks(self, users)
        ]
        return np.vstack([items for items, _ in parts]), np.vstack([scores for _, scores in parts])

    def rank_of(self, users: Indices, items: Indices, eligibility: Eligibility) -> Indices:
        """[users] the rank from 1 of each user's item, among eligible items. A tie counts against it."""
        parts = [
            ranks_among(eligibility.masked(block, users[span]), items[span])
            for span, block in _scored_blocks(self, users)
        ]
        return np.concatenate(parts)

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        """For "what-if": [n, all items] exact scores with the items in each row of `kept` [n, history]."""
        raise NotImplementedError

    def score_events(self, events: Indices, weights: Floats) -> Floats:
        """As `what_if`, for data with weights or repeats: [n, all items] for `weights` [n, events].

        `events` has an item for each of a user's events, oldest first. A weight of 0 takes the event away.
        """
        return self.what_if(events, weights > 0)

    def slopes(self, history: Indices, items: Indices) -> Floats:
        """With "what-if": [items, history], the score now minus the score without each item of the history.

        A model may estimate it, as searches only plan with it.
        """
        whole = self.what_if(history, np.ones((1, len(history)), bool))
        without = [
            self.what_if(history, kept)[:, items] for kept in one_left_out(len(history), whole.shape[1])
        ]
        differences: Floats = (whole[:, items] - np.vstack([whole[:0, items], *without])).T
        return differences

    def soft_scores(self, shares: "Tensor") -> "Tensor":
        """For "gradient": scores [n, all items] of histories that hold each item to a degree from 0 to 1."""
        raise NotImplementedError

    def influence(self, users: Indices, items: Indices) -> Sequence[Floats]:
        """For "influence": by user [k, history], the score of `items` [users, k] minus that without each."""
        raise NotImplementedError

    def refit(self, users: Indices, removed: Sequence[Sequence[int]]) -> "Model":
        """For "refit": a copy in which only these users' parameters were fitted again, without `removed`."""
        raise NotImplementedError

    def refit_slopes(self, users: Indices, items: Indices) -> Sequence[Floats]:
        """For "refit": as `influence`, but the first-order effect of a refit on the real training loss."""
        raise NotImplementedError

    def with_last_user(self, data: Dataset) -> "Model | None":
        """A copy for `data`, which has one more user at its end; None if a new user cannot be scored."""
        return None


def one_left_out(length: int, n_items: int) -> Iterator[Mask]:
    """Blocks of the masks [length, length] that each lack one item of a history."""
    places = np.arange(length)
    for span in spans(length, SCORES_AT_ONCE // max(n_items, length)):
        yield places[span, None] != places


def _scored_blocks(model: Model, users: Indices) -> Iterator[tuple[slice, Floats]]:
    """Never all users by all items at once. The first block is small, and shows the catalogue's size."""
    start = 0
    size = 4
    while start < len(users):
        span = slice(start, min(start + size, len(users)))
        block = model.score(users[span])
        yield span, block
        start = span.stop
        size = max(1, SCORES_AT_ONCE // block.shape[1])
