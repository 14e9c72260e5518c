from attrs import frozen

import cfxkit


@frozen
class Example(cfxkit.BiasMetric):
    """How many times as popular a set's items are as its user's history; 1 is no bias."""

    @cfxkit.per_user
    def per_user(self, outcome: cfxkit.Outcome, context: cfxkit.Context) -> float:
        data = context.data  # only users who have a set are asked about
        return float(data.popularity[outcome.removed].mean() / data.history_popularity[outcome.user])


@cfxkit.hookimpl
def cfxkit_bias_metrics() -> cfxkit.Components:
    return {"example": Example}
