"""Scores and influence for any `Scorer`, batched and spread over the cores."""

from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from cfxkit.base.arrays import Floats, Indices, by_length, pad, spans
from cfxkit.base.threads import spread
from cfxkit.data.dataset import Dataset
from cfxkit.embedding.influence import (
    ROWS_PER_JOB,
    item_grams,
    newton_influence,
    refit_vectors,
    squared_error_influence,
)
from cfxkit.embedding.objectives import Objective, SquaredError
from cfxkit.embedding.scorers import Scorer
from cfxkit.embedding.user_loss import UserLoss
from cfxkit.models.model import Model

# Small enough for a job's activations to stay in the processor's cache.
_PAIRS_PER_JOB = 32768
_REFITS_FROM_NOTHING = 3
_USERS_FOR_DECAY = 256
_LEAST_PRIOR = 0.01


@frozen(eq=False, slots=False)
class EmbeddingModel(Model):
    """A base for `Model`s that offers `influence` and `refit`."""

    scorer: Scorer
    objective: Objective
    data: Dataset

    def score(self, users: Indices) -> Floats:
        return self._scores(self.scorer.user_vectors[users], None)

    def score_items(self, users: Indices, items: Indices) -> Floats:
        return self._scores(self.scorer.user_vectors[users], torch.from_numpy(items))

    def influence(self, users: Indices, items: Indices) -> list[Floats]:
        scorer, loss, data = self.scorer, self.objective, self.data
        if isinstance(loss, SquaredError):
            # Many users share a recommendation, so each item's block is worked out once.
            distinct, which = np.unique(items, return_inverse=True)
            which = which.reshape(items.shape)
            parts = spread(lambda span: item_grams(scorer, data, distinct[span]), spans(len(distinct), 64))
            grams = torch.cat(parts)
            return self._per_history(
                users,
                lambda at: squared_error_influence(
                    scorer, loss, data, users[at], items[at], grams[which[at]]
                ),
                # Each target has a matrix, which outweighs a short history.
                further_rows=items.shape[1] * grams.shape[1],
            )
        return self.refit_slopes(users, items)

    def refit_slopes(self, users: Indices, items: Indices) -> list[Floats]:
        vectors = self.scorer.user_vectors
        return self._per_history(
            users, lambda at: newton_influence(self._loss(users[at]), vectors[users[at]], items[at])
        )

    def refit(self, users: Indices, removed: Sequence[Sequence[int]]) -> "EmbeddingModel":
        vectors = self.scorer.user_vectors.clone()

        def relearn(at: Indices) -> None:
            kept = pad([~np.isin(self.data.train.of(users[one]), removed[one]) for one in at])
            vectors[users[at]] = refit_vectors(
                self._loss(users[at]), vectors[users[at]], torch.from_numpy(kept).float()
            )

        spread(relearn, self._groups(users))
        return EmbeddingModel(self.scorer.with_user_vectors(vectors), self.objective, self.data)

    def with_last_user(self, data: Dataset) -> "EmbeddingModel":
        """For `data`, which has one more user, whose vector is learnt from the mean one."""
        vectors = self.scorer.user_vectors
        scorer = self.scorer.with_user_vectors(torch.cat([vectors, vectors.mean(0, keepdim=True)]))
        model = EmbeddingModel(scorer, self.objective, data)
        for _ in range(_REFITS_FROM_NOTHING):
            model = model.refit(np.array([len(vectors)]), [()])
        return model

    def with_implied_decay(self) -> "EmbeddingModel":
        """With the decay that best balances the loss's pull on the trained vectors.

        Early stopping shrinks vectors much as decay does, and a refit without it would run off.
        """
        users = np.arange(0, self.data.n_users, max(1, self.data.n_users // _USERS_FOR_DECAY))

        def pull(at: Indices) -> float:
            loss, vectors = self._loss(users[at]), self.scorer.user_vectors[users[at]]
            return -float((loss.expand(vectors, loss.real).gradient(loss.real)[..., 0] * vectors).sum())

        prior = sum(spread(pull, self._groups(users))) / float(
            self.scorer.user_vectors[users].square().sum() + 1e-12
        )
        decay = max(prior, _LEAST_PRIOR) / self.objective.epoch_rows(self.data)
        return EmbeddingModel(self.scorer, attrs.evolve(self.objective, decay=decay), self.data)

    def save(self, folder: Path) -> None:
        """A subclass writes what its recommender's `load` needs."""

    def _loss(self, users: Indices) -> UserLoss[Objective]:
        return UserLoss.of(self.scorer, self.objective, self.data, users)

    def _scores(self, vectors: Tensor, items: Tensor | None) -> Floats:
        scores = torch.empty(len(vectors), self.data.n_items if items is None else items.shape[1])

        def fill(span: slice) -> None:
            scores[span] = self.scorer.scores(vectors[span], None if items is None else items[span])

        spread(fill, spans(len(vectors), _PAIRS_PER_JOB // scores.shape[1]))
        return scores.numpy()

    def _groups(self, users: Indices, further_rows: int = 0) -> list[Indices]:
        """Positions in `users`, grouped into jobs with histories of similar length."""
        lengths = self.data.train.lengths[users]
        if isinstance(self.objective, SquaredError):
            return list(by_length(lengths + further_rows, ROWS_PER_JOB))
        order = np.argsort(lengths, kind="stable")
        return [order[span] for span in spans(len(users), _PAIRS_PER_JOB // self.data.n_items)]

    def _per_history(
        self, users: Indices, padded: Callable[[Indices], Tensor], further_rows: int = 0
    ) -> list[Floats]:
        """Run `padded` on groups of users, and cut each user's [k, L] result to the history's length."""
        groups, lengths = self._groups(users, further_rows), self.data.train.lengths[users].tolist()
        results = {}
        for group, values in zip(groups, spread(padded, groups), strict=True):
            for at, value in zip(group.tolist(), values.numpy(), strict=True):
                results[at] = value[:, : lengths[at]]
        return [results[at] for at in range(len(users))]
