"""The claims that `aligned` keeps true on a what-if model while it changes their sets.

Shapes: L history items; K contenders, of which the first is the recommendation.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import attrs
import numpy as np
from attrs import frozen

from cfxkit import Candidate, Floats, Indices, Mask, Probe, Proposal
from cfxkit_verified.exact import ExactSearch
from cfxkit_verified.exact_leaving import ExactLeaving
from cfxkit_verified.leaving import Departure

_RIVALS = 10


class Claim(ABC):
    @abstractmethod
    def scores(self, kept: Mask) -> Floats:
        """[all items] after one edit [L], with -inf for those that play no part."""

    @abstractmethod
    def contenders(self, kept: Mask) -> Indices:
        """[K] the items that decide the claim near this edit."""

    @abstractmethod
    def margins(self, kept: Mask) -> Floats:
        """[n] above 0 for the edits [n, L] that displace the recommendation, so that no more need go."""

    @abstractmethod
    def margins_among(self, scores: Floats) -> Floats:
        """As `margins`, from scores [..., K]."""

    def holds(self, kept: Mask) -> bool:
        return bool(self.margins(kept[None])[0] > 0)

    def expected_to_hold(self, scores: Floats) -> Mask:
        """As `holds`, from scores [n, K]."""
        return self.margins_among(scores) > 0

    @abstractmethod
    def search(self, probe: Probe, max_size: int) -> Mask | None:
        """What `verified` would keep, if only what this probe's query allows were removable."""

    @abstractmethod
    def candidate(self, kept: Mask) -> Candidate: ...


@frozen(eq=False)
class _Overtakes(Claim):
    """The replacement beats the recommendation. It is the second of the contenders."""

    probe: Probe
    replacement: int
    comes_first: bool

    def scores(self, kept: Mask) -> Floats:
        scores: Floats = self.probe.scores(kept[None])[0]
        return scores

    def contenders(self, kept: Mask) -> Indices:
        pair = np.array([self.probe.query.recommended, self.replacement])
        if not self.comes_first:
            return pair
        best = Departure.of(self.probe.query, 1).contenders(self.scores(kept), _RIVALS)
        return np.append(pair, best[~np.isin(best, pair)])

    def margins(self, kept: Mask) -> Floats:
        return self.probe.flips(kept, None if self.comes_first else self.replacement).margins

    def margins_among(self, scores: Floats) -> Floats:
        margins: Floats = scores[..., 1:].max(-1) - scores[..., 0]
        return margins

    def holds(self, kept: Mask) -> bool:
        flips = self.probe.flips(kept[None], self.replacement)
        return bool(flips.margins[0] > 0 and (flips.rivals[0] == self.replacement or not self.comes_first))

    def expected_to_hold(self, scores: Floats) -> Mask:
        leads: Mask = scores.argmax(1) == 1
        return leads

    def search(self, probe: Probe, max_size: int) -> Mask | None:
        return _kept_by(ExactSearch(probe, max_size, self.replacement).run(), probe)

    def candidate(self, kept: Mask) -> Candidate:
        first = int(self.probe.flips(kept[None]).rivals[0])
        return self.probe.candidate(kept, first, self.replacement)


@frozen(eq=False)
class _Leaves(Claim):
    """The recommendation leaves the top of the list."""

    leaving: ExactLeaving

    def scores(self, kept: Mask) -> Floats:
        scores: Floats = self.leaving.probe.scores(kept[None], with_above=True)[0]
        return scores

    def contenders(self, kept: Mask) -> Indices:
        return self.leaving.departure.contenders(self.scores(kept), _RIVALS)

    def margins(self, kept: Mask) -> Floats:
        return self.leaving.margins(kept)

    def margins_among(self, scores: Floats) -> Floats:
        return self.leaving.departure.margins_among(scores)

    def search(self, probe: Probe, max_size: int) -> Mask | None:
        return _kept_by(attrs.evolve(self.leaving, probe=probe, max_size=max_size).run(), probe)

    def candidate(self, kept: Mask) -> Candidate:
        return self.leaving.candidate(kept)


def first_that_holds(probe: Probe, candidates: Sequence[Candidate]) -> tuple[Claim, Mask] | None:
    """The claim of the smallest set that displaces the recommendation, and what that set keeps."""
    for candidate in sorted(candidates, key=lambda candidate: len(candidate.removed)):
        kept = ~np.isin(probe.query.history, candidate.removed)
        claim = _claim_of(candidate, kept, probe)
        if claim.holds(kept):
            return claim, kept
    return None


def _claim_of(candidate: Candidate, kept: Mask, probe: Probe) -> Claim:
    if candidate.leave_top is not None:
        departure = Departure.of(probe.query, candidate.leave_top)
        return _Leaves(ExactLeaving(probe, departure, len(kept), _RIVALS))
    first = int(probe.flips(kept[None]).rivals[0])
    # A generator's replacement may be one that the user asked for, so it stays if it overtakes.
    wanted = candidate.replacement
    if wanted is None or probe.flips(kept[None], wanted).margins[0] <= 0:
        wanted = first
    return _Overtakes(probe, wanted, comes_first=wanted == first)


def _kept_by(proposal: Proposal, probe: Probe) -> Mask | None:
    return ~np.isin(probe.query.history, proposal.candidates[0].removed) if proposal.candidates else None
