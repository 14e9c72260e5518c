import numpy as np
from attrs import frozen, validators

import cfxkit


@frozen
class Example(cfxkit.Generator):
    """Removes the newest items that favour the recommendation, until the runner-up would overtake it."""

    max_size: int = cfxkit.option(20, "The most items in a set.", validators.ge(1))

    needs = frozenset({"influence"})  # what it asks of the recommender
    depth = 2  # how many of the user's top items it wants in `query.ranking`

    @cfxkit.per_user
    def generate(self, query: cfxkit.Query, context: cfxkit.Context) -> cfxkit.Proposal:
        if len(query.ranking) < 2:
            return cfxkit.Proposal()
        on_first, on_second = context.influence_on(query)
        gains = on_first - on_second  # by item of the history, how far removing it closes the gap
        order = np.flatnonzero(query.removable & (gains > 0))[::-1][: self.max_size]
        enough = gains[order].cumsum() > query.scores[0] - query.scores[1]
        if not enough.any():
            return cfxkit.Proposal()
        return cfxkit.Proposal.of(query.history[order[: enough.argmax() + 1]], query.ranking[1])


@cfxkit.hookimpl
def cfxkit_counterfactual_generators() -> cfxkit.Components:
    return {"example": Example}
