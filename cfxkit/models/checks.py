"""The ways to learn what an edit does to a model: exactly, by refit, by retraining, or by an estimate."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, Literal, cast

import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.errors import InputError
from cfxkit.data.dataset import Dataset
from cfxkit.data.eligibility import Eligibility
from cfxkit.models.edits import Edit, EditableHistory
from cfxkit.models.model import Model
from cfxkit.models.ranking import ROUNDING
from cfxkit.models.retraining import Retrainable, Retrainer
from cfxkit.models.trials import ScoredTrial, SharedTrial, Trial, turns_of

Evidence = Literal["none", "estimated", "refit", "retrained", "exact"]
Arm = Sequence[Edit | Sequence[int]]
"""An edit for each entry of `users`. Plain items are items to remove."""

_ITEMS_ESTIMATED = 100


@frozen(eq=False, slots=False)
class Check(ABC):
    """Tests edits on one model."""

    model: Model
    eligibility: Eligibility
    evidence: ClassVar[Evidence]
    tie: ClassVar[float] = ROUNDING
    """Scores that differ by less than this share of their size count as equal."""

    def trials(self, users: Indices, arms: Sequence[Arm]) -> list[Trial]:
        """A trial for each arm. A user may be listed several times, with another edit each time."""
        edits = [list(map(Edit.of, arm)) for arm in arms]
        if self.evidence != "exact" and any(edit.added for arm in edits for edit in arm):
            raise InputError("Added items can be tested only on a recommender that offers what-if.")
        return self._trials(users, edits)

    def alone(self, users: Indices, sets: Sequence[Sequence[int]]) -> Trial:
        """The trial of histories that hold only these items."""
        train = self.eligibility.data.train
        rest = [np.setdiff1d(train.of(user), kept).tolist() for user, kept in zip(users, sets, strict=True)]
        return self.trials(users, [rest])[0]

    @abstractmethod
    def _trials(self, users: Indices, arms: Sequence[Sequence[Edit]]) -> list[Trial]: ...


@frozen(eq=False, slots=False)
class ExactCheck(Check):
    """Scores the edited history."""

    evidence: ClassVar[Evidence] = "exact"

    def _trials(self, users: Indices, arms: Sequence[Sequence[Edit]]) -> list[Trial]:
        return [ScoredTrial(self.eligibility, users, edits, self.model, self._scores) for edits in arms]

    def _scores(self, user: int, edits: Sequence[Edit]) -> Floats:
        return EditableHistory.of(self.model, self.eligibility.data, user).after(edits)

    def alone(self, users: Indices, sets: Sequence[Sequence[int]]) -> Trial:
        # Listing all that is removed would be most of the work.
        return ScoredTrial(self.eligibility, users, list(map(Edit, sets)), self.model, self._scores_alone)

    def _scores_alone(self, user: int, sets: Sequence[Edit]) -> Floats:
        history = EditableHistory.of(self.model, self.eligibility.data, user)
        return history.scores(history.among([kept.removed for kept in sets]))


@frozen(eq=False, slots=False)
class Estimate(Check):
    """Takes the removed items' influence off the scores of the best items, and leaves the others out."""

    evidence: ClassVar[Evidence] = "estimated"

    def _trials(self, users: Indices, arms: Sequence[Sequence[Edit]]) -> list[Trial]:
        return [ScoredTrial(self.eligibility, users, edits, self.model, self._scores) for edits in arms]

    def _scores(self, user: int, edits: Sequence[Edit]) -> Floats:
        data = self.eligibility.data
        users = np.array([user])
        items, before = self.model.top_items(users, _ITEMS_ESTIMATED, self.eligibility)
        listed = before[0] > -np.inf
        (influence,) = self.model.influence(users, items[:, listed])
        gone = np.array([np.isin(data.train.of(user), edit.removed) for edit in edits])
        scores = np.full((len(edits), data.n_items), -np.inf)
        scores[:, items[0, listed]] = before[:, listed] - gone @ influence.T
        return scores


@frozen(eq=False, slots=False)
class RefitCheck(Check):
    """Fits only the user's own parameters again. The placebo is a refit on the whole history.

    A refit moves the scores even without an edit. `anchored` takes that part out, so that the placebo is the
    model itself.
    """

    anchored: bool = True
    evidence: ClassVar[Evidence] = "refit"
    # A refit without a user's only item scores everything alike, to within this share.
    tie: ClassVar[float] = 1e-5

    def _trials(self, users: Indices, arms: Sequence[Sequence[Edit]]) -> list[Trial]:
        turns = turns_of(users)
        whole = self.model.refit(users[turns == 0], [()] * np.count_nonzero(turns == 0))
        first_groups = np.zeros((1, len(users)), np.int64)
        trials: list[Trial] = []
        for edits in arms:
            models = []
            for turn in range(turns.max() + 1):
                rows = np.flatnonzero(turns == turn)
                refitted = self.model.refit(users[rows], [edits[row].removed for row in rows.tolist()])
                models.append(_Shifted(self.model, whole, refitted) if self.anchored else refitted)
            models.append(self.model if self.anchored else whole)
            trials.append(SharedTrial(self.eligibility, users, edits, [models], first_groups, turns))
        return trials


@frozen(eq=False)
class _Shifted(Model):
    """A model's scores, moved by as much as they differ from `before` to `after`."""

    model: Model
    before: Model
    after: Model

    def score(self, users: Indices) -> Floats:
        return self.model.score(users) + (self.after.score(users) - self.before.score(users))


@frozen(eq=False, slots=False)
class RetrainCheck(Check):
    """Fine-tunes the whole model. Users share retrainings in groups, and each group loses all its sets.

    The groups of one seed learn from the same batches, so they differ only by what they lost.
    """

    retrainer: Retrainer
    seeds: Sequence[int]
    groups: int
    places: Sequence[Mapping[int, int]]
    """For each seed, each user's place in a random order, which decides the user's group."""
    evidence: ClassVar[Evidence] = "retrained"
    tie: ClassVar[float] = 0

    def _trials(self, users: Indices, arms: Sequence[Sequence[Edit]]) -> list[Trial]:
        turns = turns_of(users)
        # Each edit of a user needs a group of its own, and the placebo one more.
        least = int(turns.max()) + 2
        places = np.array([[by_user[user] for user in users.tolist()] for by_user in self.places])
        first_groups = places % max(self.groups, least)
        groups = (first_groups + turns) % max(self.groups, least)
        count = max(least, int(groups.max()) + 1)
        plans = []
        for edits in arms:
            rows, owners = _removed_rows(self.eligibility.data, users, edits)
            for seed, assigned in zip(self.seeds, groups, strict=True):
                plans += [
                    self.retrainer.plan(seed, rows[assigned[owners] == group]) for group in range(count)
                ]
        retrained = iter(self.retrainer.run(cast(Retrainable, self.model), plans))
        trials: list[Trial] = []
        for edits in arms:
            models = [[next(retrained) for _ in range(count)] for _ in self.seeds]
            trials.append(SharedTrial(self.eligibility, users, edits, models, first_groups, turns))
        return trials


def random_places(users: Sequence[int], seed: int) -> dict[int, int]:
    """For `RetrainCheck`: each distinct user's place in a random order."""
    distinct = list(dict.fromkeys(users))
    return dict(zip(distinct, np.random.default_rng(seed).permutation(len(distinct)).tolist(), strict=True))


def quick_check(model: Model, offers: Collection[str], eligibility: Eligibility) -> Check | None:
    """The best that a model with these capabilities can say without retraining. `what_if` shows this."""
    if "what-if" in offers:
        return ExactCheck(model, eligibility)
    if "refit" in offers:
        return RefitCheck(model, eligibility)
    return Estimate(model, eligibility) if "influence" in offers else None


def _removed_rows(data: Dataset, users: Indices, edits: Sequence[Edit]) -> tuple[Indices, Indices]:
    """The training rows that `edits` remove, and for each the position of its edit."""
    rows, owners = data.train.rows(users)
    named = [at * data.n_items + item for at, edit in enumerate(edits) for item in edit.removed]
    chosen = np.isin(owners * data.n_items + data.train.items[rows], named)
    return rows[chosen], owners[chosen]
