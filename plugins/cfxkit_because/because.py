"""The `because` generator. Shapes: Q queries, P supporters weighed for each, L items of a history."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from attrs import frozen, validators

from cfxkit import Candidate, Context, Dataset, Floats, Generator, Indices, Mask, Proposal, Query, option, pad
from cfxkit_because.likeness import are_alike
from cfxkit_because.overlap import shared_users

_FURTHER_SUPPORTERS = 9
"""So many more than `size` are weighed, as the strongest is not always the most telling."""
_LEAST_SHARE = 0.25
"""A cited item has at least this share of the strongest one's effect."""
_LEAST_MERIT = 0.9
"""Where no supporter is like the recommendation, only those nearly as good as the best are cited."""
_DOUBT = 10
"""Counts as so many more users of a supporter who lack the item, so that a few users prove little."""


@frozen
class Because(Generator):
    """The few items of the history that most raise the recommendation's own score."""

    size: int = option(3, "The most items that are cited.", validators.ge(1), validators.le(20))
    min_shared: int = option(
        8,
        "A link that rests on fewer shared users is thin, and is cited only for want of others.",
        validators.ge(0),
    )
    prefer_alike: bool = option(
        True, "Cite items whose title or description is like the recommendation's, where some support it."
    )

    needs = ({"what-if"}, {"refit"}, {"influence"})
    batch_users = 1024

    def generate(self, queries: Sequence[Query], context: Context) -> list[Proposal]:
        by_user = [list(same) for _, same in groupby(queries, lambda query: query.user)]
        effects = list(_effects(by_user, context))
        pools = [self._strongest(same, effect) for same, effect in zip(by_user, effects, strict=True)]
        supporters = np.vstack([items for items, _ in pools])
        strengths = np.vstack([values for _, values in pools])
        recommended = np.array([[query.recommended] for query in queries]).repeat(supporters.shape[1], 1)

        shared = shared_users(context.data, supporters, recommended)
        alike = are_alike(context.data, supporters, recommended) if self.prefer_alike else None
        cited = self._cited(supporters, strengths, shared, alike, context.data)
        thin = np.count_nonzero(cited & (shared >= self.min_shared), axis=1) == 0

        importances = (row for effect in effects for row in effect)
        proposals = []
        for items, chosen, is_thin, importance in zip(
            supporters, cited, thin.tolist(), importances, strict=True
        ):
            removed = items[chosen].tolist()
            claims = [Candidate(removed, supports=True, thin=is_thin)] if removed else []
            proposals.append(Proposal(claims, importance=importance))
        return proposals

    def _strongest(self, queries: Sequence[Query], effects: Floats) -> tuple[Indices, Floats]:
        """[Q, P] one user's removable items with the largest `effects` [Q, L], and those. Padding has 0."""
        count = self.size + _FURTHER_SUPPORTERS
        usable = np.where([query.removable for query in queries], effects, 0)
        order = np.argsort(-usable, axis=1, kind="stable")[:, :count]
        items = np.zeros((len(queries), count), np.int64)
        strengths = np.zeros(items.shape)
        items[:, : order.shape[1]] = queries[0].history[order]
        strengths[:, : order.shape[1]] = usable[np.arange(len(queries))[:, None], order]
        return items, strengths

    def _cited(
        self, supporters: Indices, strengths: Floats, shared: Indices, alike: Mask | None, data: Dataset
    ) -> Mask:
        """[Q, P] which of the supporters to cite."""
        usable = (strengths > 0) & (strengths >= _LEAST_SHARE * strengths[:, :1])
        usable = _preferring(usable, shared >= self.min_shared)
        # A blockbuster supports everything. A telling item is one whose users often have the recommendation.
        specificity = (shared + 0.5) / (data.item_counts[supporters] + _DOUBT)
        merit = np.where(usable, strengths * np.sqrt(specificity), 0)
        if alike is not None:
            among_best = merit >= _LEAST_MERIT * merit.max(1, keepdims=True)
            usable &= np.where((usable & alike).any(1, keepdims=True), alike, among_best)
        places = np.argsort(np.argsort(-np.where(usable, merit, 0), axis=1, kind="stable"), axis=1)
        cited: Mask = usable & (places < self.size)
        return cited


def _preferring(usable: Mask, preferred: Mask) -> Mask:
    """In each row, the usable entries that are preferred, or all usable ones where none is."""
    return np.where((usable & preferred).any(1, keepdims=True), usable & preferred, usable)


def _effects(by_user: Sequence[Sequence[Query]], context: Context) -> Iterator[Floats]:
    """For each user, [Q, L] how far each item of the history raises the score of each query's item."""
    items = [np.array([query.recommended for query in queries]) for queries in by_user]
    if context.has("what-if"):
        for queries, recommended in zip(by_user, items, strict=True):
            yield context.probe(queries[0]).slopes(recommended)
        return
    estimate = context.refit_slopes if context.has("refit") else context.influence
    users = np.array([queries[0].user for queries in by_user])
    for recommended, effects in zip(items, estimate(users, pad(items)), strict=True):
        yield effects[: len(recommended)]
