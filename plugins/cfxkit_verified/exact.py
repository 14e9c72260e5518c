"""`verified` on what-if models, where every set is scored by the real model. L is the history's length."""

import attrs
import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike

from cfxkit import Floats, Indices, Mask, Probe, Proposal

_PLANS_TRIED = 2
_AROUND = np.linspace(0.5, 1.5, 8)


@frozen(eq=False)
class _Plan:
    order: Indices
    """Positions whose removal helps one rival, most helpful first."""
    size: int
    """How many of them are expected to be enough."""


@frozen(eq=False)
class ExactSearch:
    """Plans from slopes, tests the plans, and goes on from the best one's first half where none works.

    On a linear model slopes add up, so the first plan is the smallest set for any of the rivals.
    """

    probe: Probe
    max_size: int
    wanted: int | None

    def run(self) -> Proposal:
        query = self.probe.query
        kept, items, scores = np.ones(len(query.history), bool), query.ranking, query.scores
        if self.wanted is not None:
            items, scores = self._contenders(kept)
        slopes = self.probe.slopes(items)
        found = Proposal(
            importance=tuple(slopes[0].tolist()), protected=tuple(query.history[~query.removable].tolist())
        )
        while plans := self._plans(slopes[0] - slopes[1:], scores[0] - scores[1:], kept):
            expected = self._after(plans[0], [plans[0].size], kept)[0]
            if pruned := self._pruned(expected) or self._second_try(plans, kept):
                candidate = self.probe.candidate(*pruned, self.wanted)
                fits = len(candidate.removed) <= self.max_size
                return attrs.evolve(found, candidates=(candidate,) if fits else (), exhausted=not fits)
            kept = self._after(plans[0], [(plans[0].size + 1) // 2], kept)[0]
            if (~kept).sum() > self.max_size or not kept.any():
                return attrs.evolve(found, exhausted=bool(kept.any()))
            items, scores = self._contenders(kept)
            slopes = self.probe.slopes(items, kept)
        return found

    def _contenders(self, kept: Mask) -> tuple[Indices, Floats]:
        """The recommendation, then the rivals that are now closest, with their scores."""
        query, scores = self.probe.query, self.probe.scores(kept[None])[0]
        best = np.argsort(-scores, kind="stable")[: len(query.ranking)]
        rivals = best[best != query.recommended] if self.wanted is None else [self.wanted]
        items = np.append(query.recommended, rivals)
        return items, scores[items]

    def _plans(self, gains: Floats, leads: Floats, kept: Mask) -> list[_Plan]:
        """From `gains` [rivals, L]: those that close their lead soonest, or else those that come closest."""
        gains = np.where(kept & self.probe.query.removable, gains, 0).clip(0)
        totals = np.sort(gains, axis=1)[:, ::-1].cumsum(1) - leads[:, None].clip(0)
        helpful = (gains > 0).sum(1)
        sizes = np.minimum((totals <= 0).sum(1) + 1, helpful)
        margins = totals[np.arange(len(sizes)), sizes - 1]
        ranked = np.lexsort((-margins, np.where(margins > 0, sizes, len(kept) + 1), helpful == 0))
        return [
            _Plan(np.argsort(-gains[rival], kind="stable")[: helpful[rival]], int(sizes[rival]))
            for rival in ranked[:_PLANS_TRIED]
            if helpful[rival]
        ]

    def _after(self, plan: _Plan, sizes: ArrayLike, kept: Mask) -> Mask:
        return kept & self.probe.without_prefixes(plan.order, np.asarray(sizes))

    def _second_try(self, plans: list[_Plan], kept: Mask) -> tuple[Mask, int] | None:
        """Slopes may be estimates, so each plan is tried at sizes around the expected one."""
        sizes = [np.unique((_AROUND * (plan.size + 0.5)).round().clip(1, len(plan.order))) for plan in plans]
        edits = np.vstack([self._after(plan, own, kept) for plan, own in zip(plans, sizes, strict=True)])
        margins = self.probe.flips(edits, self.wanted).margins
        best = np.lexsort((-margins, -edits.sum(1), margins <= 0))[0]
        return self._pruned(edits[best]) if margins[best] > 0 else None

    def _pruned(self, kept: Mask) -> tuple[Mask, int] | None:
        """Puts items back until none is to spare. Gives the edit and its best item, if it flips."""
        while True:
            removed = np.flatnonzero(~kept)
            edits = np.tile(kept, (1 + len(removed) * (len(removed) > 1), 1))
            edits[np.arange(1, len(edits)), removed[: len(edits) - 1]] = True
            flips = self.probe.flips(edits, self.wanted)
            if flips.margins[1:].max(initial=0) <= 0:
                return (kept, int(flips.rivals[0])) if flips.margins[0] > 0 else None
            # Often many are to spare together, so they go back in one step, the least needed first.
            spare = removed[np.argsort(-flips.margins[1:], kind="stable")[: (flips.margins[1:] > 0).sum()]]
            returns = kept | ~self.probe.without_prefixes(spare, np.arange(1, len(spare) + 1))
            holding = self.probe.flips(returns[1:], self.wanted).margins > 0
            kept = returns[np.flatnonzero(np.append(True, holding))[-1]]
