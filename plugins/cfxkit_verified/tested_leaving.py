"""`verified` with `leave_top` on embedding models, where sets are tested by refit and by retraining.

Shapes: K items, of which the first are the targets and the rest are rivals; L history items; S seeds.
"""

from collections.abc import Sequence

import numpy as np
from attrs import define, field, frozen

from cfxkit import Candidate, Context, Floats, Indices, Mask, Proposal, Trial, pad
from cfxkit_verified.experiments import GROUPS, SEEDS
from cfxkit_verified.leaving import Departure

_REFIT_STEPS = 3
_LEAST_MARGIN = 0.1
"""A set should exceed its aim by this share of the gap that it has to close."""


@frozen(eq=False)
class _Passed:
    claim: Candidate
    margin: float


@define(eq=False)
class _Search:
    """One query's search. Each plan allows for how far the last test missed its forecast."""

    departure: Departure
    items: Indices
    """[K]"""
    scores: Floats
    """[K] with the history whole."""
    slopes: Floats
    """[K, L]"""
    max_size: int
    miss: float = 0
    """The forecast margin of the last set minus the measured one."""
    spreads: list[float] = field(factory=list)
    """For each test, the standard deviation of the margin between seeds."""
    passed: list[_Passed] = field(factory=list)

    @property
    def wanted_margin(self) -> float:
        gap = -float(self.departure.margins_among(self.scores))
        return _LEAST_MARGIN * gap + max(self.spreads, default=0)

    def next_set(self) -> Indices:
        """Positions in the history; none where no removal is expected to help."""
        # However well the last set did, a plan must close part of the gap.
        least = float(self.departure.margins_among(self.scores)) / 2
        cushion = max(self.wanted_margin + self.miss, least)
        removable = self.departure.query.removable
        return self.departure.plan(self.scores, self.slopes, removable, self.max_size, cushion)

    def record(self, positions: Indices, treated: Floats, left: Mask, retrained: bool) -> None:
        """From the scores `treated` [S, K], and the targets that `left` through the removal alone."""
        departure = self.departure
        margin = float(departure.margins_among(treated.mean(0)))
        self.miss = self._forecast(positions) - margin
        self.spreads.append(float(departure.margins_among(treated).std()))
        if np.count_nonzero(left) >= departure.count:
            claim = departure.candidate(departure.query.history[positions], left)
            claim = claim.checked("retrained" if retrained else "refit", holds=True, comes_first=False)
            self.passed.append(_Passed(claim, margin))

    def conclude(self, retrained: bool) -> Proposal:
        """The smallest set that passed the last kind of test with the wanted margin, or else the safest."""
        query = self.departure.query
        passed = [test for test in self.passed if (test.claim.evidence == "retrained") == retrained]
        if not passed:
            return Proposal(exhausted=self._forecast(self.next_set()) > self.miss)
        wanted = self.wanted_margin
        best = max(passed, key=lambda test: (min(test.margin, wanted), -len(test.claim.removed)))
        return Proposal([best.claim], protected=query.history[~query.removable])

    def _forecast(self, positions: Indices) -> float:
        return float(self.departure.margins_among(self.scores - self.slopes[:, positions].sum(1)))


def search_by_tests(
    departures: Sequence[Departure], max_size: int, budget: int, context: Context
) -> list[Proposal]:
    """Tests sets by refit, and then in `budget` steps of shared retrainings."""
    users = np.array([departure.query.user for departure in departures])
    searches = _begin(departures, users, max_size, context)
    for step in range(_REFIT_STEPS + budget):
        plans = [search.next_set() for search in searches]
        sets = [
            departure.query.history[plan].tolist() for departure, plan in zip(departures, plans, strict=True)
        ]
        retrained = step >= _REFIT_STEPS
        if retrained:
            trial = context.retrain(users, sets, SEEDS, GROUPS, "leave", step)
        else:
            (trial,) = context.refit(users, [sets], anchored=True)
        _record(searches, plans, trial, retrained)
    return [search.conclude(retrained=budget > 0) for search in searches]


def _begin(departures: Sequence[Departure], users: Indices, max_size: int, context: Context) -> list[_Search]:
    # The targets are the start of the ranking.
    contenders = [np.append(departure.query.ranking, departure.query.above) for departure in departures]
    items = pad(contenders)
    # A query has no scores for the items above it, but an anchored refit's placebo is the model itself.
    (untouched,) = context.refit(users, [[()] * len(users)], anchored=True)
    columns = zip(
        departures, contenders, untouched.placebo(items)[0], context.refit_slopes(users, items), strict=True
    )
    return [
        _Search(departure, listed, scores[: len(listed)], slopes[: len(listed)], max_size)
        for departure, listed, scores, slopes in columns
    ]


def _record(searches: Sequence[_Search], plans: Sequence[Indices], trial: Trial, retrained: bool) -> None:
    treated = trial.treated(pad([search.items for search in searches]))
    for span in trial.blocks():
        edited = trial.eligible_scores(span)
        placebo = trial.eligible_scores(span, edited=False)
        for row, at in enumerate(range(span.start, span.stop)):
            search = searches[at]
            if len(plans[at]):
                left = search.departure.have_left(edited[row]) & ~search.departure.have_left(placebo[row])
                search.record(plans[at], treated[:, at, : len(search.items)], left, retrained)
