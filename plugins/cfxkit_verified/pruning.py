"""Takes the items that a set does not need out of it. L is the history's length."""

from collections.abc import Callable

import numpy as np

from cfxkit import Floats, Mask

Margins = Callable[[Mask], Floats]
"""From what is kept [n, L] to [n] margins, which are above 0 where a claim holds."""


def each_put_back(kept: Mask) -> Mask:
    """[removed items, L] the edit with one of its items back. A set of one item has no such edits."""
    removed = np.flatnonzero(~kept)
    if len(removed) == 1:
        return np.empty((0, len(kept)), bool)
    edits = np.tile(kept, (len(removed), 1))
    edits[np.arange(len(removed)), removed] = True
    return edits


def pruned(kept: Mask, margins_of: Margins) -> Mask | None:
    """Puts items back until none is to spare. None if the claim then does not hold."""
    while True:
        margins = margins_of(np.vstack([kept, each_put_back(kept)]))
        spare_count = int(np.count_nonzero(margins[1:] > 0))
        if not spare_count:
            return kept if margins[0] > 0 else None
        # Often many are to spare together, so they go back in one step, the least needed first.
        spare = np.flatnonzero(~kept)[np.argsort(-margins[1:], kind="stable")[:spare_count]]
        returns = np.tile(kept, (spare_count, 1))
        returns[:, spare] = np.tri(spare_count, dtype=bool)
        holding = np.ones(spare_count, bool)
        if spare_count > 1:
            holding[1:] = margins_of(returns[1:]) > 0
        kept = returns[np.flatnonzero(holding)[-1]]
