"""The `verify` stage: tests a method's claims, and holds them against cfxkit's other answers."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import attrs

from cfxkit.base.hashing import derive_seed
from cfxkit.components.context import Context
from cfxkit.components.records import Candidate, Outcome, Verdict
from cfxkit.engine.batches import in_batches
from cfxkit.engine.verdicts import ranks_alone, verdicts
from cfxkit.models.checks import Check, Estimate, RetrainCheck, quick_check, random_places
from cfxkit.models.model import Model


def verify(
    outcomes: Sequence[Outcome], how: str, model: Model, offers: Collection[str], context: Context
) -> list[Outcome]:
    """The outcomes with verdicts. `how` is the pipeline's `verify`. Sets that claim nothing get none."""
    quick = quick_check(model, offers, context.eligibility)
    check = _check_for(how, outcomes, model, quick, context)
    if check:
        outcomes = _judged(outcomes, check, context)
    elif "influence" in offers:
        outcomes = _with_estimated_ranks(outcomes, Estimate(model, context.eligibility), context)
    if quick and check is not quick:
        outcomes = _against_what_if(outcomes, quick, context)
    if quick and (check or quick.evidence == "estimated"):
        outcomes = _with_ranks_alone(outcomes, quick, context)
    return list(outcomes)


def needs_comparing(outcome: Outcome) -> bool:
    """Whether `verify` has work on it even where no check is asked for."""
    return outcome.chosen is not None and (bool(outcome.chosen.holds) or _is_support(outcome.chosen))


def _check_for(
    how: str, outcomes: Sequence[Outcome], model: Model, quick: Check | None, context: Context
) -> Check | None:
    if how != "retrain":
        return None if how == "none" else quick
    # No search has these seeds. All users asked about are placed, so that every method has the same groups.
    seed = derive_seed(context.seed, "judge")
    settings = context.retraining
    seeds = [derive_seed(seed, number) for number in range(settings.seeds)]
    places = random_places([outcome.user for outcome in outcomes], seed)
    retrainer = context.retrainer
    return RetrainCheck(model, context.eligibility, retrainer, seeds, settings.groups, [places] * len(seeds))


def _judged(outcomes: Sequence[Outcome], check: Check, context: Context) -> list[Outcome]:
    control_seed = derive_seed(context.seed, "judge") if context.retraining.random_control else None

    def judged(outcome: Outcome, verdict: Verdict) -> Outcome:
        claim = outcome.claim.checked(check.evidence, verdict.caused, verdict.top1)
        return attrs.evolve(outcome, chosen=claim, verdict=verdict)

    work = partial(verdicts, check, control_seed=control_seed)
    return _updated(outcomes, lambda claim: True, check, "verdicts", work, Verdict, judged, context)


def _with_estimated_ranks(outcomes: Sequence[Outcome], estimate: Check, context: Context) -> list[Outcome]:
    """An estimate cannot test what was made from it, so it gives ranks and no `holds`."""

    def ranked(outcome: Outcome, verdict: Verdict) -> Outcome:
        return attrs.evolve(outcome, verdict=verdict)

    work = partial(verdicts, estimate)
    return _updated(outcomes, _is_support, estimate, "estimates", work, Verdict, ranked, context)


def _against_what_if(outcomes: Sequence[Outcome], quick: Check, context: Context) -> list[Outcome]:
    """A claim that held keeps its promise of a first item only if `what_if` shows that item first too."""

    def compared(outcome: Outcome, verdict: Verdict) -> Outcome:
        claim = attrs.evolve(outcome.claim, comes_first=outcome.claim.comes_first and verdict.top1)
        if claim.evidence == quick.evidence:
            claim = attrs.evolve(claim, holds=verdict.true)
            return attrs.evolve(outcome, chosen=claim, verdict=verdict)
        if not verdict.true:
            claim = attrs.evolve(claim, disputed_by=quick.evidence)
        return attrs.evolve(outcome, chosen=claim)

    work = partial(verdicts, quick)
    return _updated(
        outcomes, lambda claim: bool(claim.holds), quick, "what-if", work, Verdict, compared, context
    )


def _with_ranks_alone(outcomes: Sequence[Outcome], quick: Check, context: Context) -> list[Outcome]:
    def ranked(outcome: Outcome, rank: int) -> Outcome:
        return attrs.evolve(outcome, rank_alone=rank)

    return _updated(outcomes, _is_support, quick, "alone", partial(ranks_alone, quick), int, ranked, context)


def _is_support(claim: Candidate) -> bool:
    return claim.aim == "support"


def _updated(
    outcomes: Sequence[Outcome],
    concerns: Callable[[Candidate], bool],
    check: Check,
    title: str,
    work: Callable[[Sequence[Outcome]], list[Any]],
    answer: type,
    update: Callable[[Outcome, Any], Outcome],
    context: Context,
) -> list[Outcome]:
    """Does `work` on the outcomes whose claims it `concerns`, and gives each its answer through `update`."""
    places = [at for at, one in enumerate(outcomes) if one.chosen and one.chosen.aim and concerns(one.chosen)]
    asked = [outcomes[at] for at in places]
    updated = list(outcomes)
    if asked:
        # Retrainings are shared by all users, and are jobs themselves.
        answers = (
            work(asked)
            if isinstance(check, RetrainCheck)
            else in_batches(title, work, context, answer, [asked])
        )
        for at, found in zip(places, answers, strict=True):
            updated[at] = update(outcomes[at], found)
    return updated


def across_methods(results: Mapping[str, Sequence[Outcome]]) -> dict[str, list[Outcome]]:
    """Two methods may make the same edit, and their retrainings may then end differently."""
    claims_by_edit: dict[tuple[Any, ...], list[Candidate]] = defaultdict(list)
    for outcomes in results.values():
        for outcome in filter(_was_retrained, outcomes):
            claims_by_edit[outcome.key, frozenset(outcome.claim.removed)].append(outcome.claim)

    def reconciled(outcome: Outcome) -> Outcome:
        claim = outcome.claim
        others = claims_by_edit[outcome.key, frozenset(claim.removed)]
        alike = [other for other in others if (other.aim, other.leave_top) == (claim.aim, claim.leave_top)]
        if any(other.replacement == claim.replacement and other.holds != claim.holds for other in alike):
            claim = attrs.evolve(claim, disputed_by="retrained", comes_first=False)
        elif any(other.comes_first != (other.replacement == claim.replacement) for other in alike):
            claim = attrs.evolve(claim, comes_first=False)
        return attrs.evolve(outcome, chosen=claim)

    return {
        name: [reconciled(outcome) if _was_retrained(outcome) else outcome for outcome in outcomes]
        for name, outcomes in results.items()
    }


def _was_retrained(outcome: Outcome) -> bool:
    return outcome.chosen is not None and outcome.chosen.evidence == "retrained"
