"""A model's best items, and the ties among them that only the catalogue's order could break."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from attrs import asdict, fields_dict, frozen

from cfxkit.base.arrays import Floats, Indices, Mask, spans
from cfxkit.base.packing import pack, unpack
from cfxkit.data.dataset import Dataset
from cfxkit.models.capabilities import Scores

SCORES_AT_ONCE = 1 << 22

ROUNDING = 2e-6
"""Two scores this close, relative to their size, are a tie."""


@frozen(eq=False, slots=False)
class Rankings:
    """Some users' best unseen items, best first."""

    users: Indices
    items: Indices
    """[users, depth + 1]: one more shows whether the last place is tied."""
    scores: Floats
    """[users, depth + 1], with -inf where no item is left."""

    @classmethod
    def of(cls, model: Scores, data: Dataset, depth: int, users: Indices) -> "Rankings":
        batches = (users[span] for span in spans(len(users), SCORES_AT_ONCE // data.n_items))
        parts = [cls(batch, *best_unseen(model.score(batch), batch, data, depth + 1)) for batch in batches]
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence["Rankings"]) -> "Rankings":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in fields_dict(cls)))

    def top(self, user: int, depth: int) -> tuple[Indices, Floats]:
        """Up to `depth` items that the model chose, and their scores. None, if the first place is tied."""
        row, unseen = self._rows[user]
        count = min(unseen, depth)
        if self._has_ties[row]:
            scores = self.scores[row, :unseen]
            count = 0 if tied(scores[0], scores[1]) else count_chosen(scores, depth)
        return self.items[row, :count], self.scores[row, :count]

    @cached_property
    def _has_ties(self) -> list[bool]:
        higher, lower = self.scores[:, :-1], self.scores[:, 1:]
        return list(np.any(tied(higher, lower) & (lower > -np.inf), axis=1))

    @cached_property
    def _rows(self) -> dict[int, tuple[int, int]]:
        return dict(zip(self.users.tolist(), enumerate((self.scores > -np.inf).sum(1).tolist()), strict=True))

    def to_bytes(self) -> bytes:
        return pack(asdict(self, recurse=False))

    @classmethod
    def load(cls, source: Path | bytes) -> "Rankings":
        return cls(**unpack(source))


def best_unseen(scores: Floats, users: Indices, data: Dataset, depth: int) -> tuple[Indices, Floats]:
    """[users, depth] items and scores, best first; ties go to the lower index; -inf where none is left."""
    scores = scores.astype(np.result_type(scores, np.float32))
    rows, owners = data.train.rows(users)
    scores[owners, data.train.items[rows]] = -np.inf
    everyone, depth = np.arange(len(users)), min(depth, data.n_items)
    items, values = np.empty((len(users), depth), np.int64), np.empty((len(users), depth), scores.dtype)
    # Repeated argmax is vectorised, so it beats a partition at the depths in use, and its ties are defined.
    for span in spans(len(users), (1 << 16) // data.n_items):
        block, at = scores[span], everyone[: span.stop - span.start]
        for rank in range(depth):
            items[span, rank] = best = block.argmax(1)
            values[span, rank], block[at, best] = block[at, best], -np.inf
    return items, values


def score_items(model: Scores, users: Indices, items: Indices, n_items: int) -> Floats:
    """[users, n] scores of chosen items, by the model's shortcut where it has one."""
    if hasattr(model, "score_items"):
        return np.asarray(model.score_items(users, items))
    scores = np.empty(items.shape)
    for span in spans(len(users), SCORES_AT_ONCE // n_items):
        scores[span] = np.take_along_axis(model.score(users[span]), items[span], 1)
    return scores


def tied(higher: Floats, lower: Floats, scale: Floats | float = 0) -> Mask:
    """Elementwise. `scale` is the size of any larger numbers that the scores were computed from."""
    ties: Mask = lower >= higher - ROUNDING * np.maximum(np.abs(higher), scale)
    return ties


def shared_ranks(scores: Floats, scale: float = 0) -> list[int]:
    """For falling scores, each one's rank from 1. Tied scores share the best of their ranks."""
    ranks = list(range(1, len(scores) + 1))
    for at in np.flatnonzero(tied(scores[:-1], scores[1:], scale)).tolist():
        ranks[at + 1] = ranks[at]
    return ranks


def count_chosen(scores: Floats, count: int, scale: float = 0) -> int:
    """How many of the first `count` items the model chose, given the falling scores of `count + 1` or all.

    The list ends before items that tie with one left out of it, with the last of all, or at a score of 0,
    which is what a model gives to items that it knows nothing about.
    """
    scores = scores[: count + 1]
    ties = tied(scores[:-1], scores[1:], scale)
    if not ties.any():
        return min(count, len(scores))
    zero = ROUNDING * max(scale, abs(scores[0]))
    undecided = ties & (np.abs(scores[:-1]) <= zero)
    undecided[-1] = ties[-1]
    if not undecided.any():
        return min(count, len(scores))
    return shared_ranks(scores, scale)[undecided.argmax()] - 1
