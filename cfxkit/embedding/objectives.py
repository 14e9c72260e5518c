"""The losses that an embedding model may have been trained on."""

from attrs import frozen

from cfxkit.data.dataset import Dataset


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
