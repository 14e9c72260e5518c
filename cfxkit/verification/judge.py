"""The `verify` stage: checks a method's claims on seeds and groups that no search has used."""

from collections.abc import Mapping

import attrs
import numpy as np

from cfxkit.arrays import Floats, Indices, Mask
from cfxkit.context import Context
from cfxkit.protocols import Model
from cfxkit.records import Candidate, Evidence, Outcome, Verdict
from cfxkit.seeds import derive_seed
from cfxkit.verification.trials import deal, exact_trials, refit_trials, retrain_trials

_EVIDENCE: dict[str, Evidence] = {"refit": "refit", "retrain": "retrained", "exact": "exact"}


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
    users = np.array(list(claims))
    pairs = np.array([[outcomes[user].recommended, claim.replacement] for user, claim in claims.items()])
    arms = [[claim.removed for claim in claims.values()]]
    if settings.random_control:
        arms.append(
            [
                _random_set(data.train.of(user), len(claim.removed), seed, user)
                for user, claim in claims.items()
            ]
        )
    if how == "exact":
        real, *controls = exact_trials(model, data, users, arms)
    elif how == "refit":
        real, *controls = refit_trials(model, data, users, arms)
    else:
        # Groups are dealt over everyone asked about, so that a user is in the same one for every method.
        groups = deal(len(outcomes), settings.groups, np.random.default_rng(seed))[
            np.isin(list(outcomes), users)
        ]
        seeds = [derive_seed(seed, number) for number in range(settings.seeds)]
        real, *controls = retrain_trials(
            model, data, users, arms, np.tile(groups, (len(seeds), 1)), seeds, settings, context.progress
        )

    true = overtakes(real.treated(pairs))
    columns = [true, true & (real.first() == pairs[:, 1]), overtakes(real.placebo(pairs))]
    columns += [overtakes(control.treated(pairs)) for control in controls]
    judged, evidence = dict(outcomes), _EVIDENCE[how]
    for (user, claim), row in zip(claims.items(), np.transpose(columns).tolist(), strict=True):
        verdict = Verdict(*row)
        chosen = Candidate(claim.removed, claim.replacement, evidence, verdict.caused, verdict.top1)
        judged[user] = attrs.evolve(outcomes[user], chosen=chosen, verdict=verdict)
    return judged


def _random_set(history: Indices, size: int, seed: int, user: int) -> tuple[int, ...]:
    return tuple(
        np.random.default_rng(derive_seed(seed, "random", user)).permutation(history)[:size].tolist()
    )


def overtakes(scores: Floats) -> Mask:
    """From [seeds, users, 2] scores of the recommendation and the replacement."""
    recommended, replacement = scores.mean(0).T
    ahead: Mask = replacement > recommended
    return ahead
