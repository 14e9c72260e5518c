"""The training loop that both fitting and retraining use: Adam over sampled batches."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen
from torch import Tensor

from cfxkit import Dataset, Histories, Mask, UnseenSampler, spans
from cfxkit.embedding import CrossEntropy, Objective, SquaredError, stop_if_cancelled
from cfxkit_recbole.averaging import RunningMean
from cfxkit_recbole.neumf.adam import FlatAdam
from cfxkit_recbole.neumf.network import Network
from cfxkit_recbole.neumf.options import NeuMFOptions
from cfxkit_recbole.neumf.stack import Batch, Stack

_STEPS_BETWEEN_AVERAGING = 4


@frozen
class Recipe:
    objective: Objective
    learning_rate: float
    batch_size: int
    """Rows in a batch, negatives included."""

    @classmethod
    def of(cls, options: NeuMFOptions, data: Dataset) -> "Recipe":
        decay = options.decay_for(data)
        objective = (
            CrossEntropy(decay, options.negatives) if options.objective == "bce" else SquaredError(decay)
        )
        return cls(objective, options.learning_rate, options.batch_size_for(data))


class Feed:
    """Endless shuffled batches of a log. An epoch's negatives are drawn all at once."""

    def __init__(self, train: Histories, n_items: int, recipe: Recipe) -> None:
        self._train = train
        self._rows = np.arange(len(train.items))
        self._negatives = 0
        if isinstance(recipe.objective, CrossEntropy):
            self._negatives = recipe.objective.negatives
            self._sampler = UnseenSampler(train.users, train.items, train.n_users, n_items)
            # A user who has every item has no negatives to be told apart from.
            self._rows = np.flatnonzero(self._sampler.unseen_counts[train.users] > 0)
        self._size = max(1, recipe.batch_size // (1 + self._negatives))
        self.steps_per_epoch = max(1, round(len(self._rows) / self._size))

    def batches(self, kept: Mask, seed: int) -> Iterator[Batch]:
        """`kept` [copies, rows] marks the rows each copy learns from. A row's negatives go with it."""
        rng = np.random.default_rng(seed)
        rows = self._rows
        train = self._train
        labels = np.eye(1 + self._negatives, 1, dtype=np.float32)
        # Batches are evened out, so that no epoch ends on a noisy scrap.
        size = -(-len(rows) // self.steps_per_epoch)
        kept_by_row = np.ascontiguousarray(kept.T)
        while len(rows):
            items = train.items[rows, None]
            if self._negatives:
                # Narrow, since every core that retrains holds an epoch of its own.
                items = np.hstack(
                    [items, self._sampler.draw(train.users[rows], self._negatives, rng)], dtype=np.int32
                )
            order = rng.permutation(len(rows))
            for span in spans(len(rows), size):
                chosen = np.sort(order[span])  # in order, they read memory faster
                at = rows[chosen]
                weights = kept_by_row.take(at, axis=0).T.astype(np.float32, order="C")
                weights /= np.maximum(weights.sum(1, keepdims=True), 1) * len(labels)
                targets = labels if self._negatives else train.ratings[at][None]
                yield Batch(train.users[at], items.take(chosen, axis=0).T, targets, weights)


class Descent:
    """Trains copies of a network from a fresh optimiser, one for each row of `kept` and each of `seeds`."""

    def __init__(
        self,
        start: Network,
        recipe: Recipe,
        feed: Feed,
        kept: Mask,
        seeds: Sequence[int],
        device: str = "cpu",
    ) -> None:
        self._stack = Stack(start, len(kept), device)
        # Neighbours with the same seed get the same batches, which are drawn only once.
        runs = itertools.groupby(range(len(kept)), seeds.__getitem__)
        self._batches = zip(*(feed.batches(kept[list(copies)], seed) for seed, copies in runs), strict=True)
        self._loss_slope = _cross_entropy if isinstance(recipe.objective, CrossEntropy) else _squared_error
        values = self._stack.values
        gradient = self._stack.gradient
        cut = self._stack.first_bias
        self._optimisers = (
            FlatAdam(values[:cut], gradient[:cut], recipe.learning_rate, recipe.objective.decay),
            FlatAdam(values[cut:], gradient[cut:], recipe.learning_rate, decay=0),
        )

    def advance(self, steps: int, averaged: int) -> list[Network]:
        """Take steps, and return each copy's mean weights over the last `averaged` of them, or its last."""
        mean = RunningMean([self._stack.values])
        for step, batches in enumerate(itertools.islice(self._batches, steps)):
            stop_if_cancelled()
            self._stack.differentiate(batches, self._loss_slope)
            for optimiser in self._optimisers:
                optimiser.step()
            left = steps - 1 - step
            if left < max(averaged, 1) and left % _STEPS_BETWEEN_AVERAGING == 0:
                mean.update()
        return self._stack.networks(mean.means[0])


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return logits.sigmoid_().sub_(targets)


def _squared_error(logits: Tensor, targets: Tensor) -> Tensor:
    return logits.sub_(targets).mul_(2)
