"""Whether a check bears out each kind of claim. B is the number of claims."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.base.hashing import derive_seed
from cfxkit.components.records import Candidate, Outcome, Verdict
from cfxkit.models.checks import Arm, Check
from cfxkit.models.ranking import best_items, count_in_rows, ranks_among, tied
from cfxkit.models.trials import Trial


@frozen(eq=False)
class _Claims:
    """Claims as arrays."""

    outcomes: Sequence[Outcome]
    claims: Sequence[Candidate]
    pairs: Indices
    """[B, 2] the recommendation and the replacement, or the recommendation again where there is none."""
    aims: Sequence[str | None]

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "_Claims":
        claims = [outcome.claim for outcome in outcomes]
        pairs = [
            (outcome.recommended, outcome.recommended if claim.replacement is None else claim.replacement)
            for outcome, claim in zip(outcomes, claims, strict=True)
        ]
        return cls(outcomes, claims, np.array(pairs), [claim.aim for claim in claims])

    def with_aim(self, aim: str) -> Mask:
        return np.array([found == aim for found in self.aims])


@frozen(eq=False)
class _Standing:
    """Where the items of each claim stand in one arm of an experiment."""

    pair_scores: Floats
    """[B, 2]"""
    ranks: Indices
    """[B] of the recommendation."""
    level: Mask
    """[B] whether the recommendation only ties with other items there."""
    has_left: Mask
    """[B] whether all the items that should leave the top are out of it."""
    comes_first: Mask
    """[B] whether the replacement leads every other item that is not above the recommendation."""
    shares_first: Mask


def verdicts(check: Check, outcomes: Sequence[Outcome], control_seed: int | None = None) -> list[Verdict]:
    """With a `control_seed`, a random set of the same size is tested too."""
    claims = _Claims.of(outcomes)
    arms: list[Arm] = [[claim.edit for claim in claims.claims]]
    if control_seed is not None:
        arms.append(list(_random_sets(outcomes, check, control_seed)))
    real, *controls = check.trials(np.array([outcome.user for outcome in outcomes]), arms)

    # Only a retraining moves ranks by itself, and only a claim about the top needs the ranks of a control.
    needs_ranks = "leave-top" in claims.aims
    is_noisy = check.evidence == "retrained"
    whole = real.placebo(claims.pairs).mean(0)
    scale = np.abs(whole).max(1)
    margin = check.tie * scale
    treated = _standing(real, claims, scale)
    untreated = _standing(real, claims, scale, edited=False) if is_noisy or needs_ranks else None

    def met(pair_scores: Floats, standing: _Standing | None) -> Mask:
        overtakes = pair_scores[:, 1] - pair_scores[:, 0] > margin
        falls = whole[:, 0] - pair_scores[:, 0] > margin
        passed: Mask = np.where(claims.with_aim("support"), falls, overtakes)
        return np.where(claims.with_aim("leave-top"), standing.has_left, passed) if standing else passed

    # An item that shares first place is no replacement: only the catalogue's order picks it.
    true = met(treated.pair_scores, treated) & ~treated.shares_first
    by_chance = np.zeros(len(outcomes), bool)
    for control in controls:
        standing = _standing(control, claims, scale) if needs_ranks else None
        by_chance = met(standing.pair_scores if standing else control.treated(claims.pairs).mean(0), standing)
    placebo_ranks = untreated.ranks.tolist() if untreated and is_noisy else [None] * len(outcomes)
    columns = [
        true,
        true & treated.comes_first,
        met(whole, untreated),
        by_chance,
        treated.ranks,
        treated.level,
    ]
    return list(map(Verdict, *(column.tolist() for column in columns), placebo_ranks))


def ranks_alone(check: Check, outcomes: Sequence[Outcome]) -> list[int]:
    """Each recommendation's rank if its user's history were only the cited items."""
    users = np.array([outcome.user for outcome in outcomes])
    trial = check.alone(users, [outcome.claim.removed for outcome in outcomes])
    items = np.array([outcome.recommended for outcome in outcomes])
    ranks = [ranks_among(trial.eligible_scores(span), items[span]) for span in trial.blocks()]
    return list(np.concatenate(ranks).tolist())


def _standing(trial: Trial, claims: _Claims, scale: Floats, edited: bool = True) -> _Standing:
    count = len(claims.pairs)
    pair_scores = np.empty((count, 2))
    ranks = np.empty(count, np.int64)
    level, has_left, comes_first, shares_first = np.zeros((4, count), bool)
    overtaking = claims.with_aim("overtake")
    for span in trial.blocks():
        scores = trial.eligible_scores(span, edited)
        in_pairs = np.take_along_axis(scores, claims.pairs[span], 1)
        pair_scores[span] = in_pairs
        ranks[span] = ranks_among(scores, claims.pairs[span, 0])
        level[span] = ranks[span] - count_in_rows(scores > in_pairs[:, :1]) > 2
        for at in range(span.start, span.stop):
            if claims.aims[at] == "leave-top":
                has_left[at] = _have_left(scores[at - span.start], claims.outcomes[at], scale[at])
        if edited and overtaking[span].any():
            for row, outcome in enumerate(claims.outcomes[span]):
                if outcome.above:
                    scores[row, outcome.above] = -np.inf
            best, top = best_items(scores, 2)
            top_ties = tied(top[:, 0], top[:, 1], scale[span])
            shares_first[span] = overtaking[span] & top_ties & tied(top[:, 0], in_pairs[:, 1], scale[span])
            comes_first[span] = overtaking[span] & (best[:, 0] == claims.pairs[span, 1])
    return _Standing(pair_scores, ranks, level, has_left, comes_first, shares_first)


def _have_left(scores: Floats, outcome: Outcome, scale: float) -> bool:
    """Only items that are clearly ahead push another out."""
    claim = outcome.claim
    best_leaver = scores[np.array(claim.leaving or [outcome.recommended])].max()
    ahead = scores[scores > best_leaver]
    return bool(np.count_nonzero(~tied(ahead, best_leaver, scale)) >= (claim.leave_top or 0))


def _random_sets(outcomes: Sequence[Outcome], check: Check, seed: int) -> Iterator[list[int]]:
    """Of each claim's size. A user's sets come from one random order, each starting an item later."""
    for user, same_user in groupby(outcomes, lambda outcome: outcome.user):
        rng = np.random.default_rng(derive_seed(seed, "random", user))
        shuffled = rng.permutation(check.eligibility.data.train.of(user)).tolist()
        for outcome in same_user:
            start = len(outcome.above)
            yield [shuffled[at % len(shuffled)] for at in range(start, start + len(outcome.claim.removed))]
