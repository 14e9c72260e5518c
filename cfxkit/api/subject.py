"""One user on a run's model: the list, the list after an edit, and the items of it that can be explained."""

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np
from attrs import frozen

from cfxkit.api.answers import Recommendations
from cfxkit.api.edited_models import AfterRemoval, OnOtherData
from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.errors import InputError
from cfxkit.data.dataset import Dataset
from cfxkit.data.eligibility import Eligibility
from cfxkit.engine.targets import Target, TopItems
from cfxkit.models.checks import Check, Evidence, quick_check
from cfxkit.models.edits import EditableHistory
from cfxkit.models.model import Model
from cfxkit.models.ranking import best_items, count_chosen, ranks_among, shared_ranks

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
        foreign = sorted(set(removed).difference(self.data.train.of(self.user).tolist()))
        if foreign:
            raise InputError(f"{self.data.label(foreign[0])} is not in this user's training history.")
        (trial,) = self.check.trials(self._users, [[removed]])
        scores: Floats = trial.eligible_scores(slice(0, 1))[0]
        return scores

    def without(self, removed: Sequence[int]) -> "Subject":
        """The same user with a shorter history. The removed items stay seen, and so are not recommended."""
        if not removed:
            return self
        scores = self.scores_without(removed)
        assert self.check
        kept = ~np.isin(self.data.train.of(self.user), removed)
        if not kept.any():
            raise InputError("No item of the history is left, so there is nothing to cite. Put one back.")
        data = self.data.without_rows(self.data.train.offsets[self.user] + np.flatnonzero(~kept))
        barred = np.append(self.eligibility.never_recommended, removed)
        eligibility = attrs.evolve(self.eligibility, data=data, never_recommended=barred)
        model: Model
        if "what-if" in self.offers:
            model = OnOtherData(self.model, data)
        else:
            model = AfterRemoval(self.model, scores, removed, kept)
        return Subject(self.user, model, self.offers - {"retrain"}, eligibility, self.check.evidence)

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

    def rank_of(self, item: int, without: Sequence[int] = ()) -> int:
        """A tie counts against it."""
        items = np.array([item])
        label = self.data.label(item)
        if item in self.data.train.of(self.user):
            raise InputError(f"{label} is in this user's history, so it is never recommended.")
        if not self.eligibility.allows(self._users, items)[0]:
            raise InputError(f"{label} is never recommended, by the run's rules.")
        if not without:
            return int(self.model.rank_of(self._users, items, self.eligibility)[0])
        scores = self.scores_without(without)
        if scores[item] == -np.inf and self.check and self.check.evidence == "estimated":
            raise InputError(
                "This recommender can only estimate an edit, and only for the user's first "
                f"{np.count_nonzero(scores > -np.inf):,} items. {label} is not among them."
            )
        return int(ranks_among(scores[None], items)[0])

    def influence_on(self, item: int) -> Floats | None:
        """[history], or None where the model cannot say."""
        items = np.array([item])
        if "what-if" in self.offers:
            return EditableHistory.of(self.model, self.data, self.user).slopes(items).ravel()
        if "influence" in self.offers:
            return self.model.influence(self._users, items[None])[0].ravel()
        return None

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
