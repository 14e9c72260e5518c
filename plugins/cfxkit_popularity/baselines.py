"""Methods that know nothing about the model."""

import numpy as np
from attrs import frozen, validators

from cfxkit import (
    Candidate,
    Context,
    Generator,
    HistoryFilter,
    Indices,
    Mask,
    MethodName,
    Proposal,
    Query,
    Selector,
    option,
    per_user,
)


@frozen
class _Sized(Generator):
    size_from: MethodName | None = option(None, "Take as many items as this method removed for the user.")
    size: int | None = option(None, "Take this many items for everyone.", validators.ge(1))

    def __attrs_post_init__(self) -> None:
        if (self.size is None) == (self.size_from is None):
            raise ValueError('give either size_from = "another method" or size = a number.')

    def counterpart(self, query: Query, context: Context) -> Candidate | None:
        return context.outcome(self.size_from, query).chosen if self.size_from else None

    def take(self, ordered: Indices, counterpart: Candidate | None, replacement: int | None) -> Proposal:
        size = len(counterpart.removed) if counterpart else self.size or 0
        removed = tuple(ordered[:size].tolist())
        return Proposal((Candidate(removed, replacement, evidence="none"),) if removed else ())


@frozen
class TopPopular(_Sized):
    """The user's most popular items. It claims no change in the recommendation."""

    @per_user
    def generate(self, query: Query, context: Context) -> Proposal:
        items = query.removable_items
        ordered = items[np.argsort(-context.data.popularity[items], kind="stable")]
        return self.take(ordered, self.counterpart(query, context), None)


@frozen
class RandomSet(_Sized):
    """Random items of the history: a control. With `size_from`, it is tested on that method's replacement."""

    @per_user
    def generate(self, query: Query, context: Context) -> Proposal:
        counterpart = self.counterpart(query, context)
        shuffled = context.rng(query.user).permutation(query.removable_items)
        return self.take(shuffled, counterpart, counterpart.replacement if counterpart else None)


@frozen
class RandomFilter(HistoryFilter):
    """Drops random items, always leaving one: a control for other filters."""

    drop: int = option(1, "How many items to drop.", validators.ge(0))
    depth = 0

    @per_user
    def keep(self, query: Query, context: Context) -> Mask:
        keep = query.removable.copy()
        keep[context.rng(query.user).permutation(np.flatnonzero(keep))[1:][: self.drop]] = False
        return keep


@frozen
class Smallest(Selector):
    """The set with the fewest items; on a tie, the one that the generator favours."""

    @per_user
    def select(self, query: Query, proposal: Proposal, context: Context) -> Candidate:
        return min(proposal.candidates, key=lambda candidate: len(candidate.removed))
