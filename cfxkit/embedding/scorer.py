"""What an embedding model must supply, and the losses it may have been trained on."""

from typing import Protocol

from attrs import frozen
from torch import Tensor

from cfxkit.data.dataset import Dataset


class Scorer(Protocol):
    """A score as a function of a user's and an item's vector. B is a batch, D the vectors' width."""

    @property
    def user_vectors(self) -> Tensor:
        """[users, D]"""

    @property
    def item_vectors(self) -> Tensor:
        """[items, D]"""

    def with_user_vectors(self, vectors: Tensor) -> "Scorer":
        """The same scorer with these [users, D] in place of its own."""

    def scores(self, vectors: Tensor, items: Tensor | None = None) -> Tensor:
        """[B, n] scores of user vectors [B, D] for `items` [B, n], or for every item."""

    def user_jacobian(self, vectors: Tensor, items: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Those scores, and their derivatives [B, D, n] by the user's vector."""

    def item_jacobian(self, vectors: Tensor, users: Tensor) -> Tensor:
        """[B, D, n] derivatives of the scores of item vectors [B, D] for `users` [B, n]."""


@frozen
class _Decayed:
    decay: float

    def epoch_rows(self, data: Dataset) -> int:
        """How many terms the loss is a mean of."""
        return len(data.train.items)


@frozen
class SquaredError(_Decayed):
    """Mean squared error against the ratings, plus `decay / 2` times the squared weights."""


@frozen
class CrossEntropy(_Decayed):
    """Mean cross-entropy of logits, with `negatives` unseen items drawn per interaction, plus decay."""

    negatives: int

    def epoch_rows(self, data: Dataset) -> int:
        return len(data.train.items) * (1 + self.negatives)


@frozen
class Pairwise(_Decayed):
    """BPR: the mean of softplus(an unseen item's score - an interaction's), plus decay."""


@frozen
class Confidence(_Decayed):
    """ALS: the sum of squared errors against 1, weighted by `confidence`, or 0 where unseen, plus decay."""

    confidence: float

    def epoch_rows(self, data: Dataset) -> int:
        return 1


Objective = SquaredError | CrossEntropy | Pairwise | Confidence
