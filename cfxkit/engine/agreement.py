"""Holds each claim against the other answers that cfxkit gives for the same user and set."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from cfxkit.base.arrays import spans
from cfxkit.components.context import Context
from cfxkit.components.records import Candidate, Outcome
from cfxkit.data.dataset import Dataset
from cfxkit.engine.batches import in_batches
from cfxkit.models.capabilities import Evidence, Model
from cfxkit.models.ranking import SCORES_AT_ONCE, best_unseen, tied
from cfxkit.models.trials import quick_evidence, scores_without


def against_what_if(
    outcomes: Mapping[int, Outcome], model: Model, offers: Collection[str], context: Context
) -> dict[int, Outcome]:
    """A claim that held keeps its promise of a first item only if `what_if` shows that item first too."""
    evidence = quick_evidence(offers)
    held = [outcome for outcome in outcomes.values() if outcome.chosen and outcome.chosen.holds]
    if evidence in (None, "exact") or not held:
        return dict(outcomes)
    work = partial(compared_claims, model, evidence, context.data)
    claims = in_batches("what-if", work, context, Candidate, [held])
    compared = {
        outcome.user: attrs.evolve(outcome, chosen=claim) for outcome, claim in zip(held, claims, strict=True)
    }
    return {**outcomes, **compared}


def compared_claims(
    model: Model, evidence: Evidence, data: Dataset, outcomes: Sequence[Outcome]
) -> list[Candidate]:
    """Each outcome's claim, as far as the quick answer `evidence` bears it out."""
    claims = []
    for span in spans(len(outcomes), SCORES_AT_ONCE // data.n_items):
        batch = outcomes[span]
        users = np.array([outcome.user for outcome in batch])
        scores = scores_without(model, evidence, data, users, [outcome.removed.tolist() for outcome in batch])
        best, values = best_unseen(scores, users, data, 2)
        firsts = np.where(tied(values[:, 0], values[:, 1]), -1, best[:, 0])
        for outcome, row, first in zip(batch, scores, firsts.tolist(), strict=True):
            claim = outcome.chosen
            assert claim is not None
            overtakes = row[claim.replacement] > row[outcome.recommended]
            claims.append(_compared(claim, evidence, bool(overtakes), first == claim.replacement))
    return claims


def _compared(claim: Candidate, evidence: Evidence, overtakes: bool, comes_first: bool) -> Candidate:
    claim = attrs.evolve(claim, comes_first=claim.comes_first and comes_first)
    if overtakes:
        return claim
    if claim.evidence == evidence:
        return attrs.evolve(claim, holds=False)
    return attrs.evolve(claim, disputed_by=evidence)


def across_methods(results: Mapping[str, Mapping[int, Outcome]]) -> dict[str, dict[int, Outcome]]:
    """Two methods may give a user the same set, and their retrainings may then end differently."""
    claims_by_set: dict[tuple[int, tuple[int, ...]], list[Candidate]] = defaultdict(list)
    for outcomes in results.values():
        for outcome in outcomes.values():
            if outcome.chosen and outcome.chosen.evidence == "retrained":
                claims_by_set[outcome.user, outcome.chosen.removed].append(outcome.chosen)

    def reconciled(outcome: Outcome) -> Outcome:
        claim = outcome.chosen
        if not claim or claim.evidence != "retrained":
            return outcome
        others = claims_by_set[outcome.user, claim.removed]
        if any(other.replacement == claim.replacement and other.holds != claim.holds for other in others):
            claim = attrs.evolve(claim, disputed_by="retrained", comes_first=False)
        elif any(other.comes_first != (other.replacement == claim.replacement) for other in others):
            claim = attrs.evolve(claim, comes_first=False)
        return attrs.evolve(outcome, chosen=claim)

    return {
        name: {user: reconciled(outcome) for user, outcome in outcomes.items()}
        for name, outcomes in results.items()
    }
