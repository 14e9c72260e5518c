"""A run's model, as it answers for a history that is not the one it was trained on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.data.dataset import Dataset
from cfxkit.models.edits import Edit, EditableHistory
from cfxkit.models.model import Model


@frozen(eq=False)
class OnOtherData(Model):
    """A what-if model, which scores the histories of any data."""

    model: Model
    data: Dataset

    def score(self, users: Indices) -> Floats:
        histories = (EditableHistory.of(self.model, self.data, user) for user in users.tolist())
        return np.vstack([history.after([Edit()]) for history in histories])

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        return self.model.what_if(history, kept)

    def score_events(self, events: Indices, weights: Floats) -> Floats:
        return self.model.score_events(events, weights)

    def slopes(self, history: Indices, items: Indices) -> Floats:
        return self.model.slopes(history, items)

    def soft_scores(self, shares: Any) -> Any:
        return self.model.soft_scores(shares)

    def influence(self, users: Indices, items: Indices) -> list[Floats]:
        histories = (EditableHistory.of(self.model, self.data, user) for user in users.tolist())
        return [history.slopes(targets) for history, targets in zip(histories, items, strict=True)]


@frozen(eq=False)
class AfterRemoval(Model):
    """A model without what-if, for one user who has lost some items.

    A further edit starts again from the trained model, so it gives what both removals give together.
    """

    model: Model
    scores: Floats
    """[all items] the user's, as estimated without `removed`."""
    removed: Sequence[int]
    kept: Mask
    """[whole history]"""

    def score(self, users: Indices) -> Floats:
        return np.tile(self.scores, (len(users), 1))

    def influence(self, users: Indices, items: Indices) -> list[Floats]:
        return [effects[:, self.kept] for effects in self.model.influence(users, items)]

    def refit_slopes(self, users: Indices, items: Indices) -> list[Floats]:
        return [effects[:, self.kept] for effects in self.model.refit_slopes(users, items)]

    def refit(self, users: Indices, removed: Sequence[Sequence[int]]) -> Model:
        return self.model.refit(users, [[*self.removed, *further] for further in removed])
