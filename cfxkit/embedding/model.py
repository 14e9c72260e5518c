"""Scores and influence for any `Scorer`, batched and spread over the cores."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from cfxkit.arrays import Floats, Indices, by_length, pad, spans
from cfxkit.data.dataset import Dataset
from cfxkit.embedding.influence import (
    ROWS_PER_JOB,
    item_grams,
    newton_influence,
    squared_error_influence,
)
from cfxkit.embedding.refit import refit_vectors
from cfxkit.embedding.scorer import Objective, Scorer, SquaredError
from cfxkit.embedding.threads import spread
from cfxkit.embedding.user_loss import UserLoss

# Small enough for a job's activations to stay in the processor's cache.
_PAIRS_PER_JOB = 32768


@frozen(eq=False, slots=False)
class EmbeddingModel:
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

    def _loss(self, users: Indices) -> UserLoss:
        return UserLoss.of(self.scorer, self.objective, self.data, users)

    def _scores(self, vectors: Tensor, items: Tensor | None) -> Floats:
        scores = torch.empty(len(vectors), self.data.n_items if items is None else items.shape[1])

        def fill(span: slice) -> None:
            scores[span] = self.scorer.scores(vectors[span], None if items is None else items[span])

        spread(fill, spans(len(vectors), _PAIRS_PER_JOB // scores.shape[1]))
        return scores.numpy()

    def _groups(self, users: Indices) -> list[Indices]:
        """Positions in `users`, grouped into jobs with histories of similar length."""
        lengths = self.data.train.lengths[users]
        if isinstance(self.objective, SquaredError):
            return list(by_length(lengths, ROWS_PER_JOB))
        order = np.argsort(lengths, kind="stable")
        return [order[span] for span in spans(len(users), _PAIRS_PER_JOB // self.data.n_items)]

    def _per_history(self, users: Indices, padded: Callable[[Indices], Tensor]) -> list[Floats]:
        """Run `padded` on groups of users, and cut each user's [k, L] result to the history's length."""
        groups, lengths = self._groups(users), self.data.train.lengths[users].tolist()
        results = {}
        for group, values in zip(groups, spread(padded, groups), strict=True):
            for at, value in zip(group.tolist(), values.numpy(), strict=True):
                results[at] = value[:, : lengths[at]]
        return [results[at] for at in range(len(users))]
