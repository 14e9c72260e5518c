"""`verified` on what-if models, where every set is scored by the real model. L is the history's length."""

import attrs
import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike

from cfxkit import Floats, Indices, Mask, Probe, Proposal
from cfxkit_verified.pruning import pruned

_ROUTES_TRIED = 2
_AROUND = np.linspace(0.5, 1.5, 8)


@frozen(eq=False)
class _Route:
    order: Indices
    """Positions whose removal helps one rival, most helpful first."""
    size: int
    """How many of them are expected to be enough."""


@frozen(eq=False)
class ExactSearch:
    """Plans routes from slopes, tests them, and goes on from the best one's first half where none works.

    On a linear model slopes add up, so the first route is the smallest set for any of the rivals.
    """

    probe: Probe
    max_size: int
    wanted: int | None

    def run(self) -> Proposal:
        query = self.probe.query
        kept = np.ones(len(query.history), bool)
        items, scores = query.ranking, query.scores
        if self.wanted is not None:
            items, scores = self._contenders(kept)
        slopes = self.probe.slopes(items)
        found = Proposal(
            importance=tuple(slopes[0].tolist()), protected=tuple(query.history[~query.removable].tolist())
        )
        while routes := self._routes(slopes[0] - slopes[1:], scores[0] - scores[1:], kept):
            expected = self._after(routes[0], [routes[0].size], kept)[0]
            smallest = self._pruned(expected)
            if smallest is None:
                smallest = self._second_try(routes, kept)
            if smallest is not None:
                first = int(self.probe.flips(smallest[None]).rivals[0])
                candidate = self.probe.candidate(smallest, first, self.wanted)
                fits = len(candidate.removed) <= self.max_size
                return attrs.evolve(found, candidates=(candidate,) if fits else (), exhausted=not fits)
            kept = self._after(routes[0], [(routes[0].size + 1) // 2], kept)[0]
            if (~kept).sum() > self.max_size or not kept.any():
                return attrs.evolve(found, exhausted=bool(kept.any()))
            items, scores = self._contenders(kept)
            slopes = self.probe.slopes(items, kept)
        return found

    def _contenders(self, kept: Mask) -> tuple[Indices, Floats]:
        """The recommendation, then the rivals that are now closest, with their scores."""
        query = self.probe.query
        scores = self.probe.scores(kept[None])[0]
        best = np.argsort(-scores, kind="stable")[: len(query.ranking)]
        rivals = best[best != query.recommended] if self.wanted is None else [self.wanted]
        items = np.append(query.recommended, rivals)
        return items, scores[items]

    def _routes(self, gains: Floats, leads: Floats, kept: Mask) -> list[_Route]:
        """From `gains` [rivals, L]: those that close their lead soonest, or else those that come closest."""
        gains = np.where(kept & self.probe.query.removable, gains, 0).clip(0)
        totals = np.sort(gains, axis=1)[:, ::-1].cumsum(1) - leads[:, None].clip(0)
        helpful = (gains > 0).sum(1)
        sizes = np.minimum((totals <= 0).sum(1) + 1, helpful)
        margins = totals[np.arange(len(sizes)), sizes - 1]
        ranked = np.lexsort((-margins, np.where(margins > 0, sizes, len(kept) + 1), helpful == 0))
        return [
            _Route(np.argsort(-gains[rival], kind="stable")[: helpful[rival]], int(sizes[rival]))
            for rival in ranked[:_ROUTES_TRIED]
            if helpful[rival]
        ]

    def _after(self, route: _Route, sizes: ArrayLike, kept: Mask) -> Mask:
        return kept & self.probe.without_prefixes(route.order, np.asarray(sizes))

    def _second_try(self, routes: list[_Route], kept: Mask) -> Mask | None:
        """Slopes may be estimates, so each route is tried at sizes around the expected one."""
        sizes = [
            np.unique((_AROUND * (route.size + 0.5)).round().clip(1, len(route.order))) for route in routes
        ]
        edits = np.vstack(
            [self._after(route, tried, kept) for route, tried in zip(routes, sizes, strict=True)]
        )
        margins = self.probe.flips(edits, self.wanted).margins
        best = np.lexsort((-margins, -edits.sum(1), margins <= 0))[0]
        return self._pruned(edits[best]) if margins[best] > 0 else None

    def _pruned(self, kept: Mask) -> Mask | None:
        return pruned(kept, lambda edits: self.probe.flips(edits, self.wanted).margins)
