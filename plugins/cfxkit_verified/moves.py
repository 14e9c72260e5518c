"""The moves by which `aligned` goes from one set to a similar one. Items are positions in the history."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from cfxkit import Floats, Indices, Mask

_LEAST_SHARE = 0.1
"""An item may join a set only if it has at least this share of the strongest item's effect."""


@frozen(eq=False)
class Moves:
    """The sets that unite one row of `staying` with one row of `joining`."""

    staying: Indices
    joining: Indices

    @property
    def size(self) -> int:
        return int(self.staying.shape[1] + self.joining.shape[1])

    def totals(self, values: Floats) -> Floats:
        """[sets] the sum of `values` [history] over each set."""
        totals: Floats = values[self.staying].sum(1)[:, None] + values[self.joining].sum(1)
        return totals.ravel()

    def sets(self, places: Indices) -> Indices:
        """[places, size] the members of the sets at these places of `totals`."""
        rows, columns = np.divmod(places, len(self.joining))
        return np.hstack([self.staying[rows], self.joining[columns]])


def list_moves(members: Indices, pool: Indices, trades: Sequence[tuple[int, int]], most: int) -> list[Moves]:
    """The moves that give sets of up to `most` items. A trade is how many members leave and how many join."""
    outsiders = np.setdiff1d(pool, members)
    moves = []
    for leaving, joining in trades:
        staying = len(members) - leaving
        if staying >= 0 and joining <= len(outsiders) and 0 < staying + joining <= most:
            stay = members[_combinations(len(members), staying)]
            moves.append(Moves(stay, outsiders[_combinations(len(outsiders), joining)]))
    return moves


def joining_pool(effects: Floats, allowed: Mask, offsets: Floats, count: int) -> Indices:
    """The `allowed` items that are strong enough to join.

    Of many, it takes the `count` strongest, and the strongest of each of `count` bands of popularity.
    """
    strong = np.flatnonzero(allowed & (effects >= _LEAST_SHARE * effects[allowed].max(initial=0)))
    if len(strong) <= 2 * count:
        return strong
    bands = np.array_split(strong[np.argsort(offsets[strong], kind="stable")], count)
    strongest = strong[np.argsort(-effects[strong], kind="stable")[:count]]
    return np.union1d(strongest, [band[effects[band].argmax()] for band in bands])


@functools.lru_cache(maxsize=256)
def _combinations(total: int, count: int) -> Indices:
    return np.array(list(itertools.combinations(range(total), count)), np.int64)
