"""The quick answer to "what if these interactions were gone?", which every surface shares."""

from collections.abc import Collection
from typing import cast

import numpy as np
from attrs import frozen

from cfxkit.arrays import Floats, Indices
from cfxkit.data.dataset import Dataset
from cfxkit.protocols import Influence, Model, Scores, WhatIf
from cfxkit.ranking import best_unseen
from cfxkit.records import Evidence
from cfxkit.verification.trials import Sets, refit_trials
from cfxkit.what_if.models import Edited

_ITEMS_ESTIMATED = 100
_EVIDENCE: dict[str, Evidence] = {"what-if": "exact", "refit": "refit", "influence": "estimated"}


def quick_evidence(offers: Collection[str]) -> Evidence | None:
    """The best that a model with these capabilities can say without retraining."""
    return next((evidence for capability, evidence in _EVIDENCE.items() if capability in offers), None)


def scores_without(model: Model, evidence: Evidence, data: Dataset, users: Indices, sets: Sets) -> Floats:
    """[users, all items] without each user's set, in the way that `evidence` names."""
    removed = dict(zip(users.tolist(), sets, strict=True))
    edited: Scores
    if evidence == "exact":
        edited = Edited(cast(WhatIf, model), data, removed)
    elif evidence == "refit":
        (trial,) = refit_trials(model, data, users, [sets], anchored=True)
        edited = trial.models[0][0]
    else:
        edited = _Estimated(model, data, removed)
    return edited.score(users)


@frozen(eq=False)
class _Estimated:
    """Scores less the influence of the removed items, for the best items only."""

    model: Model
    data: Dataset
    removed: dict[int, Collection[int]]

    def score(self, users: Indices) -> Floats:
        items, before = best_unseen(self.model.score(users), users, self.data, _ITEMS_ESTIMATED)
        influences = cast(Influence, self.model).influence(users, items)
        scores = np.full((len(users), self.data.n_items), -np.inf)
        for row, user in enumerate(users.tolist()):
            gone = np.isin(self.data.train.of(user), list(self.removed[user]))
            after = before[row] - influences[row][:, gone].sum(1)
            unseen = before[row] > -np.inf
            scores[row, items[row, unseen]] = after[unseen]
        return scores
