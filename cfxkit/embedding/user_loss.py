"""The training loss as a function of one user's vector, for a batch of users.

Between ReLU kinks a score is linear in the vector, so each Gauss-Newton curvature here is the Hessian.
Shapes: B users, L the longest history, D the vectors' width. G holds the scores' derivatives by the vector.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import softplus

from cfxkit.base.arrays import Indices
from cfxkit.data.dataset import Dataset
from cfxkit.embedding.objectives import Confidence, CrossEntropy, Objective, Pairwise, SquaredError
from cfxkit.embedding.scorers import Scorer

_Objective = TypeVar("_Objective", bound=Objective, covariant=True)
_PAIRWISE_NEGATIVES = 512


@frozen(eq=False)
class Expansion:
    """A loss to second order, without its weight decay."""

    curvature: Tensor
    """[B, D, D]"""
    gradients: Tensor
    """[B, D, L] by interaction, whether or not it is kept."""
    shared: Tensor | float = 0
    """[B, D, 1] the part of the gradient that belongs to no interaction."""

    def gradient(self, kept: Tensor) -> Tensor:
        return self.gradients @ kept.double()[..., None] + self.shared


@frozen(eq=False, slots=False)
class UserLoss(ABC, Generic[_Objective]):
    scorer: Scorer
    objective: _Objective
    history: Tensor
    """[B, L] items."""
    ratings: Tensor
    real: Tensor
    """[B, L]: 1 for an interaction, 0 for padding."""
    prior: float
    """Weight decay on the scale of a sum over an epoch's rows: N decay."""

    @staticmethod
    def of(scorer: Scorer, objective: Objective, data: Dataset, users: Indices) -> "UserLoss[Objective]":
        rows, real = data.train.padded_rows(users)
        history, ratings = (
            torch.from_numpy(values[rows]) for values in (data.train.items, data.train.ratings)
        )
        prior = objective.epoch_rows(data) * objective.decay
        return _LOSSES[type(objective)](
            scorer, objective, history, ratings, torch.from_numpy(real).float(), prior
        )

    def value(self, vectors: Tensor, kept: Tensor) -> Tensor:
        """[B] the loss on the interactions marked 1 in `kept` [B, L], with weight decay."""
        return self._fit(vectors, kept) + self.prior / 2 * vectors.double().square().sum(1)

    @abstractmethod
    def _fit(self, vectors: Tensor, kept: Tensor) -> Tensor: ...

    @abstractmethod
    def expand(self, vectors: Tensor, kept: Tensor) -> Expansion: ...

    @functools.cached_property
    def _unseen(self) -> Tensor:
        """[B, all items]"""
        return torch.ones(len(self.real), len(self.scorer.item_vectors)).scatter_add_(
            1, self.history, -self.real
        )

    def _of_history(self, jacobian: Tensor) -> Tensor:
        return jacobian.gather(2, self.history[:, None].expand(-1, jacobian.shape[1], -1))


class _SquaredErrorLoss(UserLoss[SquaredError]):
    """With residuals r: H = 2 G'G and g[t] = 2 r[t] G[t]."""

    def _fit(self, vectors: Tensor, kept: Tensor) -> Tensor:
        return (kept * (self.scorer.scores(vectors.double(), self.history) - self.ratings).square()).sum(1)

    def expand(self, vectors: Tensor, kept: Tensor) -> Expansion:
        scores, jacobian = self.scorer.user_jacobian(vectors.double(), self.history)
        curvature = (2 * kept[:, None] * jacobian) @ jacobian.mT
        return Expansion(curvature, jacobian * (2 * (scores - self.ratings)[:, None]))


class _CrossEntropyLoss(UserLoss[CrossEntropy]):
    """With p = sigmoid(score), m negatives a positive and q unseen items, a positive weighs w = 1 and an
    unseen item w = m |history| / q. Then H = sum of w p (1 - p) G G', and
    g[t] = (p[t] - 1) G[t] + (m / q) sum over unseen items of p G.
    """

    def _fit(self, vectors: Tensor, kept: Tensor) -> Tensor:
        scores = self.scorer.scores(vectors)
        per_positive = (self._share * _by_user(softplus, scores)).sum(1, keepdim=True)
        return (kept * (softplus(-scores.gather(1, self.history).double()) + per_positive)).sum(1)

    def expand(self, vectors: Tensor, kept: Tensor) -> Expansion:
        scores, jacobian = self.scorer.user_jacobian(vectors)
        p = _by_user(torch.sigmoid, scores)
        weights = (self._share * kept.sum(1, keepdim=True)).scatter_add_(1, self.history, kept)
        curvature = (jacobian * (weights * p * (1 - p))[:, None]) @ jacobian.mT
        own = (p.gather(1, self.history) - 1)[:, None] * self._of_history(jacobian)
        return Expansion(curvature.double(), (own + jacobian @ (self._share * p)[..., None]).double())

    @functools.cached_property
    def _share(self) -> Tensor:
        """[B, all items] how often, on average, each item is drawn as a negative for one positive."""
        return self._unseen * self.objective.negatives / self._unseen.sum(1, keepdim=True).clamp(min=1)


class _ConfidenceLoss(UserLoss[Confidence]):
    """Every item costs s², and an interaction swaps that for c (s - 1)². So g[t] = 2 (c (s - 1) - s) G[t]."""

    def _fit(self, vectors: Tensor, kept: Tensor) -> Tensor:
        scores = self.scorer.scores(vectors).double()
        own = scores.gather(1, self.history)
        return scores.square().sum(1) + (kept * (self.objective.confidence * (own - 1) ** 2 - own**2)).sum(1)

    def expand(self, vectors: Tensor, kept: Tensor) -> Expansion:
        (scores, jacobian), confidence = self.scorer.user_jacobian(vectors), self.objective.confidence
        weights = torch.ones_like(scores).scatter_add_(1, self.history, (confidence - 1) * kept)
        own = scores.gather(1, self.history)
        return Expansion(
            2 * ((jacobian * weights[:, None]) @ jacobian.mT).double(),
            2 * ((confidence * (own - 1) - own)[:, None] * self._of_history(jacobian)).double(),
            2 * (jacobian @ scores[..., None]).double(),
        )


class _PairwiseLoss(UserLoss[Pairwise]):
    """An interaction t costs the mean over unseen j of softplus(s[j] - s[t]); an even sample stands for them.

    With q = sigmoid(s[j] - s[t]) and d = G[j] - G[t], g[t] = mean of q d and H = sum of mean q (1 - q) d d'.
    """

    def _fit(self, vectors: Tensor, kept: Tensor) -> Tensor:
        own, other = (self.scorer.scores(vectors, items) for items in (self.history, self._negatives))
        return (kept * (self._share * softplus(other[:, None] - own[..., None])).sum(2).double()).sum(1)

    def expand(self, vectors: Tensor, kept: Tensor) -> Expansion:
        (own, by_own), (other, by_other) = (
            self.scorer.user_jacobian(vectors, items) for items in (self.history, self._negatives)
        )
        q = (other[:, None] - own[..., None]).sigmoid()
        pull = self._share * q
        bend = pull * (1 - q) * kept[..., None]
        cross = by_own @ bend @ by_other.mT
        squares = (by_own * bend.sum(2)[:, None]) @ by_own.mT + (
            by_other * bend.sum(1)[:, None]
        ) @ by_other.mT
        return Expansion(
            (squares - cross - cross.mT).double(),
            (by_other @ pull.mT - by_own * pull.sum(2)[:, None]).double(),
        )

    @functools.cached_property
    def _negatives(self) -> Tensor:
        count = len(self.scorer.item_vectors)
        return torch.arange(0, count, max(1, count // _PAIRWISE_NEGATIVES)).expand(len(self.real), -1)

    @functools.cached_property
    def _share(self) -> Tensor:
        """[B, 1, negatives]"""
        unseen = self._unseen.gather(1, self._negatives)
        return (unseen / unseen.sum(1, keepdim=True).clamp(min=1))[:, None]


def _by_user(function: Callable[[Tensor], Tensor], scores: Tensor) -> Tensor:
    """torch rounds a tensor's last few values another way, so in one call they would depend on the batch."""
    return torch.stack(list(map(function, scores)))


_LOSSES: dict[type, type[UserLoss[Objective]]] = {
    SquaredError: _SquaredErrorLoss,
    CrossEntropy: _CrossEntropyLoss,
    Confidence: _ConfidenceLoss,
    Pairwise: _PairwiseLoss,
}
