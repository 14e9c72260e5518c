"""`verified` with `leave_top` on what-if models, where every set is scored by the real model."""

import attrs
import numpy as np
from attrs import frozen

from cfxkit import Candidate, Floats, Mask, Probe, Proposal
from cfxkit_verified.leaving import Departure
from cfxkit_verified.pruning import pruned


@frozen(eq=False)
class ExactLeaving:
    """Plans from slopes and tests the plan. Where it falls short, it plans again from its first half."""

    probe: Probe
    departure: Departure
    max_size: int
    rival_count: int

    def run(self) -> Proposal:
        query = self.probe.query
        importance = self.probe.slopes(query.ranking[:1])[0]
        found = Proposal(importance=importance, protected=query.history[~query.removable])
        kept = np.ones(len(query.history), bool)
        while np.count_nonzero(~kept) <= self.max_size:
            steps = self._planned_steps(kept)
            if not len(steps):
                return found
            holding = np.flatnonzero(self.margins(steps) > 0)
            if len(holding) and (smallest := pruned(steps[holding[0]], self.margins)) is not None:
                if np.count_nonzero(~smallest) > self.max_size:
                    break
                return attrs.evolve(found, candidates=[self.candidate(smallest)])
            kept = steps[(len(steps) - 1) // 2]
        return attrs.evolve(found, exhausted=True)

    def margins(self, kept: Mask) -> Floats:
        return self.departure.margins(self.probe.scores(kept, with_above=True))

    def candidate(self, kept: Mask) -> Candidate:
        """For an edit that meets the aim."""
        left = self.departure.have_left(self.probe.scores(kept[None], with_above=True)[0])
        claim = self.departure.candidate(self.probe.query.history[~kept], left)
        return claim.checked("exact", holds=True, comes_first=False)

    def _planned_steps(self, kept: Mask) -> Mask:
        """[steps, history] what is kept after each removal of a plan that goes on from `kept`."""
        usable = kept & self.probe.query.removable
        if not usable.any():
            return np.empty((0, len(kept)), bool)
        scores = self.probe.scores(kept[None], with_above=True)[0]
        items = self.departure.contenders(scores, self.rival_count)
        order = self.departure.plan(scores[items], self.probe.slopes(items, kept), usable, len(kept))
        return kept & self.probe.without_prefixes(order, np.arange(1, len(order) + 1))
