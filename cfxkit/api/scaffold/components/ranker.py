from collections import Counter
from collections.abc import Sequence

import numpy as np
from attrs import frozen

import cfxkit


@frozen
class Example(cfxkit.Ranker):
    """Ranks by the words that a candidate's description shares with the reasons, or else with the history."""

    needs_reasons = False  # so it may also be the whole of a method

    @cfxkit.per_user
    def rank(self, slate: cfxkit.Slate, reasons: Sequence[str], context: cfxkit.Context) -> cfxkit.Ranking:
        texts = context.data.descriptions
        wanted = Counter(" ".join(reasons or [texts[item] for item in slate.history]).lower().split())
        scores = [sum(wanted[word] for word in texts[item].lower().split()) for item in slate.candidates]
        return cfxkit.Ranking(slate.ordered_by(np.array(scores)))


@cfxkit.hookimpl
def cfxkit_rankers() -> cfxkit.Components:
    return {"example": Example}
