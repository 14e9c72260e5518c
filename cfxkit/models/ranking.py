"""From scores to ranks, and the ties that only the catalogue's order could break."""

import numpy as np

from cfxkit.base.arrays import Floats, Indices, Mask, spans

SCORES_AT_ONCE = 1 << 22
ROUNDING = 2e-6
"""Two scores this close, relative to their size, are a tie."""
_SCORES_IN_CACHE = 1 << 16
_DEEPEST_BY_ARGMAX = 64


def best_items(scores: Floats, count: int) -> tuple[Indices, Floats]:
    """[rows, count] the best items and their scores. Ties go to the lower index. It overwrites `scores`."""
    count = min(count, scores.shape[1])
    if count > _DEEPEST_BY_ARGMAX:
        order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        return order, np.take_along_axis(scores, order, 1)
    items = np.empty((len(scores), count), np.int64)
    values = np.empty(items.shape, scores.dtype)
    # Repeated argmax is vectorised, so it beats a partition at these depths, and its ties are defined.
    for span in spans(len(scores), _SCORES_IN_CACHE // scores.shape[1]):
        block = scores[span]
        rows = np.arange(len(block))
        for rank in range(count):
            best = block.argmax(1)
            items[span, rank] = best
            values[span, rank] = block[rows, best]
            block[rows, best] = -np.inf
    return items, values


def ranks_among(scores: Floats, items: Indices) -> Indices:
    """[rows] the rank from 1 of one item in each row. A tie counts against it."""
    of_items = scores[np.arange(len(items)), items]
    return count_in_rows(scores >= of_items[:, None])


def count_in_rows(marks: Mask) -> Indices:
    """NumPy counts along an axis several times slower than it counts packed bits."""
    counts: Indices = np.bitwise_count(np.packbits(marks, axis=1)).sum(1, dtype=np.int64)
    return counts


def tied(higher: Floats, lower: Floats, scale: Floats | float = 0) -> Mask:
    """Elementwise. `scale` is the size of any larger numbers that the scores were computed from."""
    ties: Mask = lower >= higher - ROUNDING * np.maximum(np.abs(higher), scale)
    return ties


def shared_ranks(scores: Floats, scale: float = 0) -> list[int]:
    """For falling scores, each one's rank from 1. Tied scores share the best of their ranks."""
    ranks = list(range(1, len(scores) + 1))
    scale = max(scale, np.abs(scores[:1]).sum())
    for at in np.flatnonzero(tied(scores[:-1], scores[1:], scale)).tolist():
        ranks[at + 1] = ranks[at]
    return ranks


def count_chosen(scores: Floats, count: int, scale: float = 0) -> int:
    """How many of the first `count` items the model chose, given the falling scores of `count + 1` or all.

    The list ends before items that tie with one left out of it, with the last of all, or at a score of 0,
    which is what a model gives to items that it knows nothing about.
    """
    scores = scores[: count + 1]
    scale = max(scale, np.abs(scores[:1]).sum())
    ties = tied(scores[:-1], scores[1:], scale)
    if not ties.any():
        return min(count, len(scores))
    zero = ROUNDING * scale
    undecided = ties & (np.abs(scores[:-1]) <= zero)
    undecided[-1] = ties[-1]
    if not undecided.any():
        return min(count, len(scores))
    return shared_ranks(scores, scale)[undecided.argmax()] - 1
