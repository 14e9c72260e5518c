"""Edits of one user's history, and their exact scores on a what-if model."""

import operator
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from attrs import field, frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.data.dataset import Dataset
from cfxkit.models.model import Model, one_left_out

_NO_ITEMS: tuple[int, ...] = ()


def as_items(items: "Iterable[int] | Indices") -> tuple[int, ...]:
    return () if items is _NO_ITEMS else tuple(map(operator.index, items))


@frozen
class Edit:
    """A change to a history. Removing an item takes away all its events; an added one is the newest."""

    removed: tuple[int, ...] = field(default=(), converter=as_items)
    added: tuple[int, ...] = field(default=(), converter=as_items)

    @classmethod
    def of(cls, edit: "Edit | Iterable[int]") -> "Edit":
        """Plain items are items to remove."""
        return edit if isinstance(edit, Edit) else cls(edit)


@frozen(eq=False)
class EditableHistory:
    """One user on a what-if model. L is the number of distinct items in the history."""

    model: Model
    data: Dataset
    user: int
    items: Indices
    """[L] oldest first."""

    @classmethod
    def of(cls, model: Model, data: Dataset, user: int) -> "EditableHistory":
        return cls(model, data, user, data.train.of(user))

    def scores(self, kept: Mask) -> Floats:
        """[n, all items] with only the items marked in `kept` [n, L]."""
        if self.data.is_plain:
            return self.model.what_if(self.items, kept)
        events, weights, places = self._events()
        return self.model.score_events(events, kept[:, places] * weights)

    def after(self, edits: Sequence[Edit]) -> Floats:
        """[edits, all items]"""
        kept = ~self.among([edit.removed for edit in edits])
        if not any(edit.added for edit in edits):
            return self.scores(kept)
        return np.vstack([self._with_added(row, edit.added) for row, edit in zip(kept, edits, strict=True)])

    def among(self, sets: Sequence[Sequence[int]]) -> Mask:
        """[sets, L] which items of the history each set holds."""
        rows = np.arange(len(sets)).repeat(list(map(len, sets)))
        members = np.zeros((len(sets), len(self.items)), bool)
        members[rows, self._places(np.fromiter(chain.from_iterable(sets), np.int64))] = True
        return members

    def slopes(self, items: Indices, kept: Mask | None = None) -> Floats:
        """[items, L] the fall in score without each item, perhaps estimated, with only `kept` left."""
        if not self.data.is_plain:
            return self.leave_one_out(items, kept)
        if kept is None:
            return self.model.slopes(self.items, items)
        slopes = np.zeros((len(items), len(kept)))
        slopes[:, kept] = self.model.slopes(self.items[kept], items)
        return slopes

    def leave_one_out(self, items: Indices, kept: Mask | None = None) -> Floats:
        """As `slopes`, but always by scoring each edit."""
        kept = np.ones(len(self.items), bool) if kept is None else kept
        blocks = one_left_out(len(self.items), self.data.n_items)
        without = np.vstack([self.scores(kept & block)[:, items] for block in blocks])
        differences: Floats = (self.scores(kept[None])[:, items] - without).T
        return differences

    def _with_added(self, kept: Mask, added: Sequence[int]) -> Floats:
        new = np.array(added, np.int64)
        if self.data.is_plain:
            history = np.append(self.items[kept], new)
            return self.model.what_if(history, np.ones((1, len(history)), bool))
        events, weights, places = self._events()
        weights = np.append(kept[places] * weights, np.ones(len(new), np.float32))
        return self.model.score_events(np.append(events, new), weights[None])

    def _events(self) -> tuple[Indices, Floats, Indices]:
        """Each event's item, its weight, and its item's place in the history."""
        events, weights = self.data.events_of(self.user)
        return events, weights, self._places(events)

    def _places(self, items: Indices) -> Indices:
        order = self.items.argsort()
        return order[self.items.searchsorted(items, sorter=order)]
