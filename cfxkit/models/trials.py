"""Experiments on a model: take interactions away, learn again, and see the scores.

Shapes: S seeds, G groups, B users, n items for each user.
"""

from collections.abc import Collection, Sequence
from typing import cast

import numpy as np
from attrs import frozen, validators

from cfxkit.base.arrays import Floats, Indices, spans
from cfxkit.base.devices import DeviceChoice
from cfxkit.base.jobs import Jobs
from cfxkit.base.options import option
from cfxkit.base.progress import Progress
from cfxkit.data.dataset import Dataset
from cfxkit.models.capabilities import Evidence, Influence, Model, Refit, Retraining, Scores, WhatIf
from cfxkit.models.history import Edited
from cfxkit.models.ranking import SCORES_AT_ONCE, best_unseen, score_items, tied
from cfxkit.models.retraining import retrain_all

Sets = Sequence[Sequence[int]]
"""By user, the items to take away."""

_ITEMS_ESTIMATED = 100
_EVIDENCE: dict[str, Evidence] = {"what-if": "exact", "refit": "refit", "influence": "estimated"}


@frozen
class RetrainSettings:
    groups: int = option(8, "Users share this many retrainings.", validators.ge(2), validators.le(1000))
    seeds: int = option(3, "Scores are averaged over this many seeds.", validators.ge(1), validators.le(100))
    steps: int | None = option(
        None, "Steps of each retraining. Default: the recommender's.", validators.ge(1)
    )
    average: bool = option(True, "Average the weights over the second half of the steps, for less noise.")
    random_control: bool = option(True, "Also retrain without random sets, which doubles the time.")


@frozen(eq=False)
class Trial:
    """Models in which each user's group lost its sets, beside models in which only other groups did."""

    data: Dataset
    users: Indices
    groups: Indices
    """[S, B] each user's group."""
    models: Sequence[Sequence[Scores]]
    """[S][G]"""

    def treated(self, items: Indices) -> Floats:
        """[S, B, n] scores of `items` [B, n] without the user's set."""
        return self._scores(items, 0)

    def placebo(self, items: Indices, every_group: bool = False) -> Floats:
        """[S, B, n] scores when only the next group lost its sets, or their mean over all other groups."""
        shifts = range(1, len(self.models[0]) if every_group else 2)
        mean: Floats = np.mean([self._scores(items, shift) for shift in shifts], axis=0)
        return mean

    def first(self) -> Indices:
        """[B] the best unseen item without the user's set, by the mean score over seeds; -1 for a tie."""
        items, scores = self.best_two()
        return np.where(tied(scores[:, 0], scores[:, 1]), -1, items[:, 0])

    def best_two(self) -> tuple[Indices, Floats]:
        """[B, 2] the best unseen items without the user's set, and their mean scores over seeds."""
        items = np.empty((len(self.users), 2), np.int64)
        scores = np.empty(items.shape)
        for span in spans(len(self.users), SCORES_AT_ONCE // self.data.n_items):
            users = self.users[span]
            total = np.zeros((len(users), self.data.n_items))
            for groups, models in zip(self.groups[:, span], self.models, strict=True):
                for group in np.unique(groups):
                    total[groups == group] += models[group].score(users[groups == group])
            items[span], scores[span] = best_unseen(total, users, self.data, 2)
        return items, scores / len(self.models)

    def refit_slopes(self, items: Indices) -> list[Floats]:
        """`Refit.refit_slopes`, averaged over a placebo of each seed: smoother than any one model's."""
        slopes = [
            np.zeros((items.shape[1], length), np.float32) for length in self.data.train.lengths[self.users]
        ]
        for _, at, model in self._placed(1):
            for one, values in zip(
                at, cast(Refit, model).refit_slopes(self.users[at], items[at]), strict=True
            ):
                slopes[one] += values / len(self.models)
        return slopes

    def _placed(self, shift: int) -> list[tuple[int, Indices, Scores]]:
        """Each seed, the users of one group, and the model `shift` groups on from theirs."""
        return [
            (seed, np.flatnonzero(groups == group), models[(group + shift) % len(models)])
            for seed, (groups, models) in enumerate(zip(self.groups, self.models, strict=True))
            for group in np.unique(groups)
        ]

    def _scores(self, items: Indices, shift: int) -> Floats:
        scores = np.empty((len(self.models), *items.shape))
        for seed, at, model in self._placed(shift):
            scores[seed, at] = score_items(model, self.users[at], items[at], self.data.n_items)
        return scores


def deal(users: int, groups: int, rng: "np.random.Generator") -> Indices:
    """A random group for each user; the groups' sizes differ by at most one."""
    return rng.permutation(users) % groups


@frozen(eq=False)
class Retrainer:
    """What shared retrainings need besides the model."""

    data: Dataset
    settings: RetrainSettings
    jobs: Jobs
    progress: Progress
    device: DeviceChoice


def retrain_trials(
    model: Model,
    retrainer: Retrainer,
    users: Indices,
    arms: Sequence[Sets],
    groups: Indices,
    seeds: Sequence[int],
) -> list[Trial]:
    """A trial for each arm, all with the same `groups` [S, B] and `seeds`.

    The groups of one seed learn from the same batches, so they differ only by what they lost.
    """
    data, settings = retrainer.data, retrainer.settings
    count = max(2, int(groups.max()) + 1)  # a lone user's placebo is a group that loses nothing
    removals = [_rows(data, users, sets) for sets in arms]
    plans = [
        Retraining(seed, rows[dealt[owners] == group], retrainer.device)
        for rows, owners in removals
        for seed, dealt in zip(seeds, groups, strict=True)
        for group in range(count)
    ]
    models = iter(
        retrain_all(model, plans, settings.steps, settings.average, retrainer.jobs, retrainer.progress)
    )
    return [Trial(data, users, groups, [[next(models) for _ in range(count)] for _ in seeds]) for _ in arms]


def refit_trials(
    model: Model, data: Dataset, users: Indices, arms: Sequence[Sets], anchored: bool = False
) -> list[Trial]:
    """A trial for each arm. The placebo is a refit on the whole history.

    A refit moves the scores even without an edit. `anchored` takes that part out, so that the placebo is the
    model itself.
    """
    placebo, *treated = (cast(Refit, model).refit(users, sets) for sets in [[()] * len(users), *arms])
    if anchored:
        return _beside(model, [_Shifted(model, placebo, after) for after in treated], data, users)
    return _beside(placebo, treated, data, users)


@frozen(eq=False)
class _Shifted:
    """A model's scores, moved by as much as they differ from `before` to `after`."""

    model: Scores
    before: Scores
    after: Scores

    def score(self, users: Indices) -> Floats:
        return self.model.score(users) + (self.after.score(users) - self.before.score(users))


def exact_trials(model: Model, data: Dataset, users: Indices, arms: Sequence[Sets]) -> list[Trial]:
    """A trial for each arm on a what-if model, which is its own placebo."""
    treated = [
        Edited(cast(WhatIf, model), data, dict(zip(users.tolist(), sets, strict=True))) for sets in arms
    ]
    return _beside(model, treated, data, users)


def _beside(placebo: Scores, treated: Sequence[Scores], data: Dataset, users: Indices) -> list[Trial]:
    return [Trial(data, users, np.zeros((1, len(users)), np.int64), [[own, placebo]]) for own in treated]


def _rows(data: Dataset, users: Indices, sets: Sets) -> tuple[Indices, Indices]:
    """The training rows that `sets` name, and for each the position of its user."""
    rows, owners = data.train.rows(users)
    named = [at * data.n_items + item for at, items in enumerate(sets) for item in items]
    chosen = np.isin(owners * data.n_items + data.train.items[rows], named)
    return rows[chosen], owners[chosen]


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
    removed: dict[int, Sequence[int]]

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
