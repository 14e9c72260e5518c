import numpy as np
from attrs import frozen

import cfxkit


@frozen
class Example(cfxkit.QualityMetric):
    """How recent a set's items are, from 0 for the user's oldest to 1 for the newest."""

    measures = "counterfactual"  # or "reasons", to get each user's ReasonOutcome

    @cfxkit.per_user
    def per_user(self, outcome: cfxkit.Outcome, context: cfxkit.Context) -> float:
        if not outcome.chosen:
            return np.nan  # this user does not count
        history = context.data.train.of(outcome.user)
        return float(np.linspace(0, 1, len(history))[np.isin(history, outcome.removed)].mean())


@cfxkit.hookimpl
def cfxkit_quality_metrics() -> cfxkit.Components:
    return {"example": Example}
