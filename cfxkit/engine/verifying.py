"""The `verify` stage: checks a method's claims on seeds and groups that no search has used."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.base.hashing import derive_seed
from cfxkit.components.context import Context
from cfxkit.components.records import Candidate, Outcome, Verdict
from cfxkit.engine.batches import in_batches
from cfxkit.models.capabilities import Evidence, Model
from cfxkit.models.ranking import ROUNDING, tied
from cfxkit.models.trials import Sets, Trial, deal, exact_trials, refit_trials, retrain_trials

# A refit without a user's only item scores everything alike, to within this share of the scores.
_REFIT_TIE = 1e-5
_EVIDENCE: dict[str, Evidence] = {"refit": "refit", "retrain": "retrained", "exact": "exact"}


@attrs.frozen
class _Test:
    user: int
    recommended: int
    claim: Candidate
    random: tuple[int, ...] | None


def judge(outcomes: Mapping[int, Outcome], how: str, model: Model, context: Context) -> dict[int, Outcome]:
    """The outcomes with verdicts, by the check `how`. Sets that claim no change stay as they are."""
    data, settings, seed = context.data, context.retraining, derive_seed(context.seed, "judge")
    claims = {
        user: outcome.chosen
        for user, outcome in outcomes.items()
        if outcome.chosen and outcome.chosen.replacement is not None
    }
    if not claims:
        return dict(outcomes)
    tests = [
        _Test(
            user,
            outcomes[user].recommended or 0,
            claim,
            _random_set(data.train.of(user), len(claim.removed), seed, user)
            if settings.random_control
            else None,
        )
        for user, claim in claims.items()
    ]
    if how == "retrain":
        # Groups are dealt over everyone asked about, so that a user is in the same one for every method.
        groups = deal(len(outcomes), settings.groups, np.random.default_rng(seed))
        seeds = [derive_seed(seed, number) for number in range(settings.seeds)]
        groups = np.tile(groups[np.isin(list(outcomes), list(claims))], (len(seeds), 1))
        verdicts = _verdicts(
            partial(retrain_trials, model, context.retrainer, groups=groups, seeds=seeds), 0, tests
        )
    else:
        if how == "exact":
            work = partial(_verdicts, partial(exact_trials, model, data), ROUNDING)
        else:
            work = partial(_verdicts, partial(refit_trials, model, data, anchored=True), _REFIT_TIE)
        verdicts = in_batches(how, work, context, Verdict, [tests])
    judged = dict(outcomes)
    for (user, claim), verdict in zip(claims.items(), verdicts, strict=True):
        chosen = Candidate(claim.removed, claim.replacement, _EVIDENCE[how], verdict.caused, verdict.top1)
        judged[user] = attrs.evolve(outcomes[user], chosen=chosen, verdict=verdict)
    return judged


def _verdicts(
    run_trials: Callable[[Indices, Sequence[Sets]], list[Trial]], tie: float, tests: Sequence[_Test]
) -> list[Verdict]:
    pairs = np.array([[test.recommended, test.claim.replacement] for test in tests])
    arms = [[test.claim.removed for test in tests], [test.random for test in tests if test.random]]
    real, *controls = run_trials(np.array([test.user for test in tests]), [arm for arm in arms if arm])
    untreated = real.placebo(pairs).mean(0)
    scale = np.abs(untreated).max(1)

    def overtakes(scores: Floats) -> Mask:
        """From [users, 2] scores of the recommendation and the replacement."""
        ahead: Mask = scores[:, 1] - scores[:, 0] > tie * scale
        return ahead

    treated = real.treated(pairs).mean(0)
    best, best_scores = real.best_two()
    # An item that shares first place is no replacement: only the catalogue's order picks it.
    top = best_scores[:, 0]
    shares_first = tied(top, best_scores[:, 1], scale) & tied(top, treated[:, 1], scale)
    true = overtakes(treated) & ~shares_first
    by_chance = [overtakes(control.treated(pairs).mean(0)) for control in controls]
    columns = [true, true & (best[:, 0] == pairs[:, 1]), overtakes(untreated), *by_chance]
    return [Verdict(*row) for row in np.transpose(columns).tolist()]


def _random_set(history: Indices, size: int, seed: int, user: int) -> tuple[int, ...]:
    return tuple(
        np.random.default_rng(derive_seed(seed, "random", user)).permutation(history)[:size].tolist()
    )
