"""Scores that differ by no more than rounding. Only the catalogue's order could put one of them first."""

import numpy as np

from cfxkit.arrays import Floats, Mask

ROUNDING = 2e-6
"""Two scores this close, relative to their size, are a tie."""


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
