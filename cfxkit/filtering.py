"""What a method's filters have made of each user so far."""

from collections.abc import Mapping

import attrs
import numpy as np
from attrs import frozen

from cfxkit.arrays import Mask
from cfxkit.records import Filtering, Query


@frozen
class Narrowed:
    items: tuple[int, ...] = ()
    """Those that are no longer removable, oldest first."""
    filterings: tuple[tuple[str, Filtering], ...] = ()
    error: str | None = None

    def after(self, name: str, query: Query, answer: Mask | Filtering) -> "Narrowed":
        """With one more filter's answer to `query`, which is checked first."""
        if not isinstance(answer, Filtering):
            return attrs.evolve(self, items=_dropped(query, np.asarray(answer)))
        if answer.error:
            return attrs.evolve(self, error=answer.error)
        dropping = np.isin(query.history, [drop.item for drop in answer.drops])
        if (dropping & query.removable).sum() != len(answer.drops):
            raise ValueError("it must drop distinct items that are removable for their user")
        return Narrowed(_dropped(query, ~dropping), (*self.filterings, (name, answer)))


UNTOUCHED = Narrowed()
Filtered = Mapping[int, Narrowed]


def _dropped(query: Query, keep: Mask) -> tuple[int, ...]:
    if keep.shape != query.history.shape or keep.dtype != bool:
        raise TypeError("it must answer with one boolean for each item of the history")
    return tuple(query.history[~(keep & query.removable)].tolist())
