"""What a check shows: scores with each user's edit, beside scores with the history left whole.

Shapes: B edits, each of one user, who may have several; S seeds; G groups; n items for each edit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, spans
from cfxkit.data.eligibility import Eligibility
from cfxkit.models.edits import Edit
from cfxkit.models.model import Model
from cfxkit.models.ranking import SCORES_AT_ONCE, best_items, tied

# Several passes go over each block, so it should stay in the processor's cache.
_SCORES_PER_BLOCK = SCORES_AT_ONCE // 8


@frozen(eq=False, slots=False)
class Trial(ABC):
    """The result of testing one edit for each entry of `users`."""

    eligibility: Eligibility
    users: Indices
    edits: Sequence[Edit]

    @abstractmethod
    def treated(self, items: Indices) -> Floats:
        """[S, B, n] scores of `items` [B, n] after the edit, for each seed."""

    @abstractmethod
    def placebo(self, items: Indices, every_group: bool = False) -> Floats:
        """[S, B, n] scores in the same experiment with this user's history left whole.

        In a shared retraining that is one group in which only other users lost items, or with `every_group`
        the mean over all such groups.
        """

    @abstractmethod
    def _all_scores(self, span: slice, edited: bool) -> Floats:
        """[span, all items], as a mean over seeds."""

    def blocks(self) -> Iterator[slice]:
        return spans(len(self.users), _SCORES_PER_BLOCK // self.eligibility.data.n_items)

    def eligible_scores(self, span: slice, edited: bool = True) -> Floats:
        """[span, all items] mean scores, with -inf for what may not be recommended.

        Removed items stay barred, and added ones become so.
        """
        scores = self.eligibility.masked(self._all_scores(span, edited), self.users[span])
        for row, edit in enumerate(self.edits[span]):
            if edit.added:
                scores[row, edit.added] = -np.inf
        return scores

    def first(self) -> Indices:
        """[B] the best item after the edit, by the mean score over seeds; -1 for a tie."""
        firsts = np.empty(len(self.users), np.int64)
        for span in self.blocks():
            items, scores = best_items(self.eligible_scores(span), 2)
            firsts[span] = np.where(tied(scores[:, 0], scores[:, 1]), -1, items[:, 0])
        return firsts

    def refit_slopes(self, items: Indices) -> list[Floats]:
        """`Model.refit_slopes`, averaged over a placebo of each seed: smoother than any one model's."""
        raise NotImplementedError("only a trial of refits or retrainings has models to differentiate")


@frozen(eq=False, slots=False)
class ScoredTrial(Trial):
    """Each edit is scored directly, and the model is its own placebo."""

    model: Model
    score_edits: Callable[[int, Sequence[Edit]], Floats]
    """From a user and that user's edits to [edits, all items]."""

    def treated(self, items: Indices) -> Floats:
        parts = [np.take_along_axis(self._all_scores(span, True), items[span], 1) for span in self.blocks()]
        return np.vstack(parts)[None].astype(float)

    def placebo(self, items: Indices, every_group: bool = False) -> Floats:
        return self.model.score_items(self.users, items)[None]

    def _all_scores(self, span: slice, edited: bool) -> Floats:
        users = self.users[span]
        if not edited:
            distinct, places = np.unique(users, return_inverse=True)
            return self.model.score(distinct)[places]
        edits = self.edits[span]
        return np.vstack([self.score_edits(int(users[run.start]), edits[run]) for run in runs_of(users)])


@frozen(eq=False, slots=False)
class SharedTrial(Trial):
    """Models that each learnt without the sets of one group. A user's edits lie in consecutive groups."""

    models: Sequence[Sequence[Model]]
    """[S][G]"""
    first_groups: Indices
    """[S, B] the group of the user's first edit."""
    turns: Indices
    """[B] how many edits of the same user come earlier."""

    def treated(self, items: Indices) -> Floats:
        return self._scores(items, self.turns)

    def placebo(self, items: Indices, every_group: bool = False) -> Floats:
        last = len(self.models[0]) if every_group else self._first_placebo + 1
        mean: Floats = np.mean([self._scores(items, shift) for shift in range(self._first_placebo, last)], 0)
        return mean

    def refit_slopes(self, items: Indices) -> list[Floats]:
        lengths = self.eligibility.data.train.lengths[self.users]
        slopes = [np.zeros((items.shape[1], length), np.float32) for length in lengths]
        for _, rows, model in self._placed(self._first_placebo):
            for row, values in zip(rows, model.refit_slopes(self.users[rows], items[rows]), strict=True):
                slopes[row] += values / len(self.models)
        return slopes

    @property
    def _first_placebo(self) -> int:
        return int(self.turns.max()) + 1

    def _all_scores(self, span: slice, edited: bool) -> Floats:
        users = self.users[span]
        total = np.zeros((len(users), self.eligibility.data.n_items))
        for _, rows, model in self._placed(self.turns[span] if edited else self._first_placebo, span):
            distinct, places = np.unique(users[rows], return_inverse=True)
            total[rows] += model.score(distinct)[places]
        return total / len(self.models)

    def _scores(self, items: Indices, shift: Indices | int) -> Floats:
        scores = np.empty((len(self.models), *items.shape))
        for seed, rows, model in self._placed(shift):
            scores[seed, rows] = model.score_items(self.users[rows], items[rows])
        return scores

    def _placed(
        self, shift: Indices | int, span: slice = slice(None)
    ) -> Iterator[tuple[int, Indices, Model]]:
        """For each seed and model, the rows of `span` that lie `shift` groups on from their first group."""
        for seed, models in enumerate(self.models):
            groups = (self.first_groups[seed, span] + shift) % len(models)
            for group in np.unique(groups):
                yield seed, np.flatnonzero(groups == group), models[group]


def runs_of(users: Sequence[int] | Indices) -> list[slice]:
    """The stretches in which one user is repeated."""
    starts = [0, *(np.flatnonzero(np.diff(users)) + 1).tolist()]
    return list(map(slice, starts, [*starts[1:], len(users)])) if len(users) else []


def turns_of(users: Indices) -> Indices:
    """For each entry, how many earlier ones are the same user."""
    order = np.argsort(users, kind="stable")
    ordered = users[order]
    turns = np.empty(len(users), np.int64)
    turns[order] = np.arange(len(users)) - np.searchsorted(ordered, ordered)
    return turns
