"""What is known so far about how one user's scores respond to removals.

Shapes: K items, of which the first is the recommendation and the rest are rivals; L history items.
A lead is the recommendation's score minus an item's, and a gain is how far a removal cuts that lead.
"""

from collections.abc import Sequence

import numpy as np
from attrs import define, evolve, field, frozen

from cfxkit import Candidate, Floats, Indices, Mask, Measured, Query

UNTESTED_DOUBT, TESTED_DOUBT = 0.25, 0.1
"""The shares by which the gain of a set may be wrong, before and after it is tried."""
# Before any retraining has shown the noise, it is taken as this share of the lead over the fifth rival.
_FIRST_NOISE = 0.4
# How far slopes miss, as shares of their size: all of a user's together, and each by itself.
_COMMON_ERROR = 0.3
_SINGLE_ERROR = 0.5
# A refit without a user's only item scores everything alike, and rounding must not make that a win.
_TIE = 1e-5
_TINY, _HUGE = 1e-9, 1e9


@frozen(eq=False)
class Test:
    """One set, tried."""

    removed: tuple[int, ...]
    """Positions in the history, ascending."""
    gains: Floats
    """[K] as measured."""
    variance: Floats
    """[K] of that measurement."""
    first: int
    """The item that then came first."""
    retrained: bool


@define(eq=False)
class Forecast:
    query: Query
    items: Indices
    """[K]"""
    lead: Floats
    """[K] expected without any removal."""
    noise: Floats
    """[K] how far a check's lead is expected to lie from `lead`."""
    slopes: Floats = field(init=False)
    """[K, L] each interaction's gain, to first order."""
    placebo_leads: list[Floats] = field(factory=list)
    """[K] for each placebo so far, NaN where not seen. Their mean is where retraining alone takes a lead."""
    tests: list[Test] = field(factory=list)

    @classmethod
    def begin(cls, query: Query, rivals: Sequence[int] = ()) -> "Forecast":
        """For `rivals` and then the rest of the ranking. Those beyond it start level with its last item."""
        leads = dict(zip(query.ranking.tolist(), (query.scores[0] - query.scores).tolist(), strict=True))
        items, last = list(dict.fromkeys([query.recommended, *rivals, *leads])), max(leads.values())
        lead = np.array([leads.get(item, last) for item in items])
        return cls(query, np.array(items), lead, np.full(len(items), _FIRST_NOISE * lead[:6].max() + _TINY))

    def adopt(self, candidate: Candidate, removed: tuple[int, ...], rival: int) -> None:
        """Take over what an earlier search measured."""
        if not (measured := candidate.measured):
            return
        only = np.arange(len(self.items)) == rival
        first = int(self.items[rival]) if candidate.comes_first else -1
        gains, variance = np.where(only, measured.gain, 0), np.where(only, measured.gain_variance, _HUGE)
        self.tests.append(Test(removed, gains, variance, first, candidate.evidence == "retrained"))
        if len(leads := measured.placebo_leads) > 1 and all(
            np.isnan(seen[rival]) for seen in self.placebo_leads
        ):
            self.placebo_leads += [np.where(only, lead, np.nan) for lead in leads]
            self.lead[rival], self.noise[rival] = np.mean(leads), np.std(leads) + _TINY

    def gains(self) -> Floats:
        """[K, L] the slopes, corrected toward what the tests measured by Gaussian process regression."""
        if not self.tests:
            return self.slopes
        masks = np.zeros((self.slopes.shape[1], len(self.tests)))
        for column, test in enumerate(self.tests):
            masks[list(test.removed), column] = 1
        predicted = self.slopes @ masks  # [K, tests]
        single = _SINGLE_ERROR**2 * (self.slopes**2 + np.mean(self.slopes**2, axis=1, keepdims=True)) / 2
        with_tests = (
            single[..., None] * masks + _COMMON_ERROR**2 * self.slopes[..., None] * predicted[:, None]
        )
        measured, variance = (
            np.transpose([getattr(t, name) for t in self.tests]) for name in ("gains", "variance")
        )
        covariance = masks.T @ with_tests + (variance[..., None] + _TINY) * np.eye(len(self.tests))
        corrected: Floats = (
            self.slopes
            + (with_tests @ np.linalg.solve(covariance, (measured - predicted)[..., None]))[..., 0]
        )
        return corrected

    def chance(self, gain: Floats, rivals: Indices | int, doubt: float) -> Floats:
        """That a fresh check finds the rival ahead after a removal of this `gain`, and behind in the placebo.

        `doubt` is the share by which the gain may be wrong.
        """
        lead, noise = self.lead[rivals], self.noise[rivals]
        ahead = below((gain - lead) / np.hypot(noise, doubt * gain))
        return np.maximum(ahead - below(-lead / noise), 0)

    def tried(self, retrained: bool) -> list[Test]:
        """Each set tried by retraining, or else each tried only by refit, with its repeats pooled."""
        by_set: dict[tuple[int, ...], list[Test]] = {}
        for test in self.tests:
            by_set.setdefault(test.removed, []).append(test)
        return [
            _pooled([test for test in repeats if test.retrained == retrained])
            for repeats in by_set.values()
            if any(test.retrained for test in repeats) == retrained
        ]

    def holds(self, test: Test) -> Mask:
        """[K] whether the item is behind under the placebos, and ahead after the measured gain."""
        return (self.lead > 0) & (test.gains > self.lead * (1 + _TIE))

    def candidate(self, test: Test, rival: int) -> Candidate:
        """The claim of a test that holds."""
        leads = tuple(float(seen[rival]) for seen in self.placebo_leads if not np.isnan(seen[rival]))
        return Candidate(
            tuple(self.query.history[list(test.removed)].tolist()),
            int(self.items[rival]),
            "retrained" if test.retrained else "refit",
            holds=True,
            comes_first=test.first == int(self.items[rival]),
            measured=Measured(leads, float(test.gains[rival]), float(test.variance[rival])),
        )


def _pooled(repeats: list[Test]) -> Test:
    precisions = 1 / (np.array([test.variance for test in repeats]) + _TINY)
    gains = (precisions * np.array([test.gains for test in repeats])).sum(0) / precisions.sum(0)
    return evolve(repeats[-1], gains=gains, variance=1 / precisions.sum(0))


def below(z: Floats) -> Floats:
    """The chance that a standard normal variable is below z, to within 0.01."""
    chance: Floats = (1 + np.tanh(0.851 * z)) / 2
    return chance
