"""The shortest run of removals that closes a score gap. B users, J rivals, L history items."""

import numpy as np
from attrs import frozen

from cfxkit import Floats, Indices


@frozen(eq=False)
class Prefixes:
    order: Indices
    """[B, J, L] positions in the history, in the order of removal."""
    sizes: Indices
    """[B, J] how many of them close the gap; 0 where none do."""
    overshoots: Floats
    """[B, J] by how much the rival then leads."""

    def best_first(self) -> Indices:
        """[B, J] rivals by size, and on a tie by overshoot."""
        return np.lexsort((-self.overshoots, self.sizes))


def shortest_prefixes(gains: Floats, gaps: Floats, priority: Floats) -> Prefixes:
    """Remove items by falling `priority` [B, J, L] until their `gains` [B, J, L] exceed `gaps` [B, J]."""
    order = np.argsort(-priority, axis=-1, kind="stable")
    leads = np.take_along_axis(np.where(priority > -np.inf, gains, 0), order, -1).cumsum(-1) - gaps[..., None]
    last = (leads > 0).argmax(-1)
    overshoots = np.take_along_axis(leads, last[..., None], -1)[..., 0]
    return Prefixes(order, np.where(overshoots > 0, last + 1, 0), overshoots)
