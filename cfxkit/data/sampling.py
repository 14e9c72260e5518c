"""Draws from the items that a user does not have, and accuracy against such draws."""

from collections.abc import Callable, Sequence

import numpy as np

from cfxkit.base.arrays import Floats, Indices, spans
from cfxkit.data.histories import Histories

_FILTER_CELLS_PER_PAIR = 24
# Few enough to stay in the processor's cache.
_DRAWS_AT_ONCE = 1 << 16

_NEGATIVES = 100
_CUTOFF = 10
_ROWS_AT_ONCE = 8192


class UnseenSampler:
    """Draws in time and memory proportional to the log, however many users and items there are."""

    def __init__(self, users: Indices, items: Indices, n_users: int, n_items: int) -> None:
        """`users` and `items` list the distinct pairs that must never be drawn."""
        self._n_items = n_items
        self._seen = np.sort(users * n_items + items)
        lengths = np.bincount(users, minlength=n_users)
        self._starts = lengths.cumsum() - lengths
        self.unseen_counts = n_items - lengths
        # Less its rank in the history, a seen item's index is the number of unseen items below it.
        self._unseen_below = self._seen - np.arange(len(users)) + np.repeat(self._starts, lengths)
        # A one-hash filter clears most draws without a binary search.
        cells = min(n_users * n_items, _FILTER_CELLS_PER_PAIR * len(users) + 1)
        self._maybe_seen = np.zeros(cells, bool)
        self._maybe_seen[self._seen % cells] = True

    def draw(self, users: Indices, count: int, rng: "np.random.Generator") -> Indices:
        """[users, count] items, with replacement. Every user must have an unseen item."""
        items = rng.integers(self._n_items, size=(len(users), count))
        blocks = spans(len(users), _DRAWS_AT_ONCE // count)
        hits = np.concatenate(
            [users[:0], *(self._hits(users[own], items[own]) + own.start * count for own in blocks)]
        )
        items.flat[hits] = self._nth_unseen(users[hits // count], rng)
        return items

    def _hits(self, users: Indices, items: Indices) -> Indices:
        """The flat positions of the draws that their user has."""
        pairs = (items + (users * self._n_items)[:, None]).ravel()
        hits = np.flatnonzero(self._maybe_seen[pairs % len(self._maybe_seen)])
        found: Indices = hits[
            self._seen.take(np.searchsorted(self._seen, pairs[hits]), mode="clip") == pairs[hits]
        ]
        return found

    def _nth_unseen(self, users: Indices, rng: "np.random.Generator") -> Indices:
        nth = rng.integers(self.unseen_counts[users])
        skipped = np.searchsorted(self._unseen_below, users * self._n_items + nth, side="right")
        items: Indices = nth + skipped - self._starts[users]
        return items


class SampledRanking:
    """Each held-out item against 100 items, drawn with replacement, that its user has in no split."""

    def __init__(self, held_out: Histories, others: Sequence[Histories], n_items: int, seed: int) -> None:
        known = [held_out, *others]
        users = np.concatenate([part.users for part in known])
        items = np.concatenate([part.items for part in known])
        self._sampler = UnseenSampler(users, items, held_out.n_users, n_items)
        self._held_out = held_out.where(self._sampler.unseen_counts[held_out.users] > 0)
        self._seed = seed

    def __len__(self) -> int:
        return len(self._held_out.items)

    def measure(self, score_items: Callable[[Indices, Indices], Floats]) -> dict[str, Floats]:
        """nDCG@10 and HR@10 of each user with a held-out item. Every call sees the same draws."""
        rng = np.random.default_rng(self._seed)
        held = self._held_out
        ranks = np.empty(len(self))
        for span in spans(len(self), _ROWS_AT_ONCE):
            items = np.hstack([held.items[span, None], self._sampler.draw(held.users[span], _NEGATIVES, rng)])
            scores = score_items(held.users[span], items)
            target = scores[:, :1]
            sampled = scores[:, 1:]
            # Ties fall at random, so that a model which scores everything alike does no better than chance.
            ties = (sampled == target).sum(1)
            ranks[span] = (~(sampled <= target)).sum(1) + np.floor(rng.random(len(ties)) * (ties + 1))
        hits = ranks < _CUTOFF
        counted = held.lengths > 0
        return {
            f"{name}@{_CUTOFF}": np.bincount(held.users, gains, held.n_users)[counted] / held.lengths[counted]
            for name, gains in (("ndcg", hits / np.log2(ranks + 2)), ("hr", hits))
        }
