"""`aligned` on what-if models: trades items toward the user's taste, and tests each set on the real model.

Every item of a chosen set raises the recommendation's score, and putting any one back undoes the claim.
Shapes: L history items; K contenders, of which the first is the recommendation.
"""

from collections.abc import Sequence

import attrs
import numpy as np
from attrs import frozen

from cfxkit import Candidate, Floats, Indices, Mask, Probe
from cfxkit_verified.exact_claims import Claim, first_that_holds
from cfxkit_verified.leaving import TIE
from cfxkit_verified.moves import joining_pool, list_moves
from cfxkit_verified.pruning import each_put_back, pruned

_MOST_MOVES = 8
_SETS_TESTED = 16
_SETS_FORECAST = 2048
_POOL_BANDS = 16
_TRADES = ((1, 1), (1, 2), (2, 1), (2, 2), (0, 1), (1, 0))
_LARGEST_FOR_PAIRS = 12
"""Two members leave at once only from sets of up to this size, as larger ones have too many pairs."""


def align(probe: Probe, candidates: Sequence[Candidate], offsets: Floats, slack: int) -> Candidate | None:
    """`offsets` [L] is each item's popularity minus the history's mean. None where no set qualifies."""
    found = first_that_holds(probe, candidates)
    if found is None:
        return None
    claim, proposed = found
    items = claim.contenders(proposed)
    slopes = probe.leave_one_out(items)
    supporters = probe.query.removable & (slopes[0] > TIE * abs(probe.query.scores[0]))
    pool = joining_pool(slopes[0], supporters, offsets, _POOL_BANDS)
    search = _Search(claim, items, slopes, offsets, pool, most=int(np.count_nonzero(~proposed)) + slack)

    starts = [proposed | ~supporters]
    if not search.qualifies(starts[0]):
        starts.append(pruned(starts[0], claim.margins))
        narrowed = attrs.evolve(probe, query=attrs.evolve(probe.query, removable=supporters))
        starts.append(claim.search(narrowed, search.most))
    results = [search.improve(start) for start in starts if start is not None]
    qualified = [kept for kept in results if kept is not None]
    return claim.candidate(min(qualified, key=search.distance)) if qualified else None


@frozen(eq=False)
class _Search:
    claim: Claim
    items: Indices
    """[K]"""
    slopes: Floats
    """[K, L]"""
    offsets: Floats
    pool: Indices
    most: int

    def distance(self, kept: Mask) -> float:
        return float(abs(self.offsets[~kept].mean()))

    def qualifies(self, kept: Mask) -> bool:
        """Whether the claim holds, with no item to spare."""
        if kept.all() or not self.claim.holds(kept):
            return False
        smaller = each_put_back(kept)
        return not len(smaller) or bool((self.claim.margins(smaller) <= 0).all())

    def improve(self, kept: Mask) -> Mask | None:
        """The best set that moves reach from a set of supporters, which itself need not qualify."""
        distance = self.distance(kept) if self.qualifies(kept) else np.inf
        for _ in range(_MOST_MOVES):
            better = next(filter(self.qualifies, self._promising(kept, distance)), None)
            if better is None:
                break
            kept = better
            distance = self.distance(kept)
        return kept if np.isfinite(distance) else None

    def _promising(self, kept: Mask, distance: float) -> list[Mask]:
        """The nearby sets that fit better and that the slopes expect to qualify, best first."""
        members = np.flatnonzero(~kept)
        # The forecast is exact at the present set, also on a model that is not linear.
        whole = self.claim.scores(kept)[self.items] + self.slopes[:, members].sum(1)
        trades = [trade for trade in _TRADES if trade[0] < 2 or len(members) <= _LARGEST_FOR_PAIRS]
        found: list[tuple[float, Indices]] = []
        for moves in list_moves(members, self.pool, trades, self.most):
            distances = np.abs(moves.totals(self.offsets)) / moves.size
            places = np.flatnonzero(distances < distance - 1e-12)
            places = places[np.argsort(distances[places], kind="stable")[:_SETS_FORECAST]]
            expected = places[self._expected(whole, moves.sets(places))][:_SETS_TESTED]
            found += zip(distances[expected].tolist(), moves.sets(expected), strict=True)
        found.sort(key=lambda pair: pair[0])
        edits = np.ones((min(len(found), _SETS_TESTED), len(kept)), bool)
        for edit, (_, removed) in zip(edits, found, strict=False):
            edit[removed] = False
        return list(edits)

    def _expected(self, whole: Floats, sets: Indices) -> Mask:
        """[sets] which of them qualify if slopes add up, from the scores `whole` [K] without an edit."""
        effects = self.slopes.T[sets]
        after = whole - effects.sum(1)
        expected = self.claim.expected_to_hold(after)
        if sets.shape[1] > 1:
            put_back = after[expected, None] + effects[expected]
            expected[expected] = (self.claim.margins_among(put_back) <= 0).all(1)
        return expected
