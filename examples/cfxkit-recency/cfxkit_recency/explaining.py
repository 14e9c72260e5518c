"""A generator that prefers recent items, and a metric that shows whether it does."""

import numpy as np
from attrs import frozen, validators

import cfxkit
from cfxkit_recency.recommending import freshness


@frozen(kw_only=True)
class RecentFirst(cfxkit.ImportanceExplainer):
    """Removes items by their influence, faded by age, until the recommendation changes."""

    half_life: float = cfxkit.option(10.0, "In items.", validators.gt(0))

    @cfxkit.per_user
    def importance(self, query, context):
        (influence,) = context.probe(query).slopes(query.ranking[:1])
        return influence * freshness(len(query.history), self.half_life)


@frozen
class Age(cfxkit.QualityMetric):
    """How many items ago a set's items were chosen, on average."""

    measures = "counterfactual"

    @cfxkit.per_user
    def per_user(self, outcome, context):
        newest_first = context.data.train.of(outcome.user)[::-1]
        return np.flatnonzero(np.isin(newest_first, outcome.removed)).mean() if outcome.chosen else np.nan
