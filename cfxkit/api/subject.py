"""One user on a run's model: the list, the list after an edit, and the items of it that can be explained."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen

from cfxkit.api.answers import Recommendations
from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.base.errors import InputError
from cfxkit.data.dataset import Dataset
from cfxkit.data.eligibility import Eligibility
from cfxkit.engine.targets import Target, TopItems
from cfxkit.models.checks import Check, Evidence, quick_check
from cfxkit.models.edits import Edit, EditableHistory
from cfxkit.models.model import Model
from cfxkit.models.ranking import best_items, count_chosen, shared_ranks

_ALL_TIED = "The model has nothing on this history that sets any item apart: its best scores are tied."
_REST_TIED = "The list ends here, as the next items are tied."


@frozen(eq=False, slots=False)
class Subject:
    user: int
    model: Model
    offers: frozenset[str]
    eligibility: Eligibility
    evidence: Evidence = "exact"
    """Of the scores themselves, which for a new user may come from a refit."""

    @property
    def data(self) -> Dataset:
        return self.eligibility.data

    @cached_property
    def check(self) -> Check | None:
        return quick_check(self.model, self.offers, self.eligibility)

    def recommendations(self, count: int) -> Recommendations:
        top = self._top(count)
        return self._listed(top.items[0], top.scores[0], count, self.evidence)

    def scores_without(self, removed: Sequence[int]) -> Floats:
        """[all items], with -inf for those that may not be recommended."""
        if self.check is None:
            raise InputError("This recommender offers no way to tell the effect of an interaction.")
        if foreign := sorted(set(removed).difference(self.data.train.of(self.user).tolist())):
            raise InputError(f"{self.data.label(foreign[0])} is not in this user's training history.")
        (trial,) = self.check.trials(self._users, [[removed]])
        scores: Floats = trial.eligible_scores(slice(0, 1))[0]
        return scores

    def listed_by(self, scores: Floats, count: int) -> Recommendations:
        """From what `scores_without` gave."""
        assert self.check
        items, values = best_items(scores[None].copy(), count + 1)
        # What is left of a score once its parts are taken away is rounding, on the scale of the whole.
        whole = self._top(1).scores[0, :1]
        scale = float(np.abs(whole[whole > -np.inf]).sum())
        return self._listed(items[0], values[0], count, self.check.evidence, scale)

    def target(self, item: int | None, depth: int) -> Target:
        """An item of the list, by default the first, with enough after it for a query of this depth."""
        if item is None:
            return self._top(depth).targets(1)[0]
        rank = self.rank_of(item)
        top = self._top(rank + depth)
        listed = top.scores[0] > -np.inf
        target = Target(self.user, top.items[0, listed], top.scores[0, listed])
        chosen = target.items[: count_chosen(target.scores, rank)].tolist()
        if item not in chosen:
            raise InputError(
                f"{self.data.label(item)} ties with other items, so the model did not choose it."
            )
        return Target(self.user, target.items, target.scores, chosen.index(item))

    def rank_of(self, item: int) -> int:
        """A tie counts against it."""
        items = np.array([item])
        if item in self.data.train.of(self.user):
            raise InputError(
                f"{self.data.label(item)} is in this user's history, so it is never recommended."
            )
        if not self.eligibility.allows(self._users, items)[0]:
            raise InputError(f"{self.data.label(item)} is never recommended, by the run's rules.")
        return int(self.model.rank_of(self._users, items, self.eligibility)[0])

    def influence_on(self, item: int) -> Floats | None:
        """[history], or None where the model cannot say."""
        items = np.array([item])
        if "what-if" in self.offers:
            return EditableHistory.of(self.model, self.data, self.user).slopes(items).ravel()
        return (
            self.model.influence(self._users, items[None])[0].ravel() if "influence" in self.offers else None
        )

    @property
    def _users(self) -> Indices:
        return np.array([self.user])

    def _top(self, depth: int) -> TopItems:
        return TopItems.of(self.model, self.eligibility, max(depth, 1), self._users)

    def _listed(
        self, items: Indices, scores: Floats, count: int, evidence: Evidence, scale: float = 0
    ) -> Recommendations:
        if count < 1:
            raise InputError("count must be 1 or more.")
        scores = scores[scores > -np.inf]
        chosen = count_chosen(scores, count, scale)
        notes = []
        if chosen < min(count, len(scores)):
            notes.append(_REST_TIED if chosen else _ALL_TIED)
        return Recommendations(
            items=[self.data.item_ids[item] for item in items[:chosen]],
            titles=[self.data.title(item) for item in items[:chosen]],
            scores=scores[:chosen].tolist(),
            evidence=evidence,
            ranks=shared_ranks(scores[:chosen], scale),
            notes=notes,
        )


@frozen(eq=False)
class WithNewUser(Model):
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
