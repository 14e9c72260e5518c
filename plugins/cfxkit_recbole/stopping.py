"""Early stopping, for NeuMF and for RecBole's other models."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Generic, TypeVar

import attrs
import numpy as np
from attrs import frozen

from cfxkit import Context, Dataset, Floats, Indices, SampledRanking

_State = TypeVar("_State")
_SHORTEST_HISTORY_TO_VALIDATE = 3


@frozen
class Training(Generic[_State]):
    epochs: Iterator[tuple[int, _State]]
    """Trains as it is read. After each epoch, it gives the steps so far and the model's state."""
    quality: Callable[[_State], float] | None
    """Of the newest state, where higher is better. None if there is nothing to validate on."""


class ValidationSample:
    """At most so many of the validation interactions, so that validating stays cheaper than training."""

    def __init__(self, data: Dataset, most_rows: int, context: Context) -> None:
        sampled = context.rng("validation").permutation(len(data.validation.items)) < most_rows
        self.interactions = data.validation.where(sampled)
        known = [data.train, data.validation.where(~sampled)]
        self._ranking = SampledRanking(self.interactions, known, data.n_items, context.seed)

    @property
    def can_rank(self) -> bool:
        return len(self._ranking) > 0

    def ndcg(self, score_items: Callable[[Indices, Indices], Floats]) -> float:
        return float(self._ranking.measure(score_items)["ndcg@10"].mean())


def train_until_no_gain(
    start: Callable[[Dataset], Training[_State]], data: Dataset, patience: int, least_steps: int
) -> _State:
    """The best epoch's state, or the last one's if `patience` is 0 or nothing can be validated.

    Without a validation split, a trial without each user's last item finds the number of epochs.
    """
    epochs = None
    if patience and not len(data.validation.items):
        epochs = _epochs_needed(start(_with_last_items_held_out(data)), patience, least_steps)
    training = start(data)
    if patience and training.quality:
        return best_epoch(training.epochs, training.quality, patience, least_steps)[1]
    _, state = deque(islice(training.epochs, epochs), maxlen=1).pop()
    return state


def best_epoch(
    epochs: Iterator[tuple[int, _State]], quality: Callable[[_State], float], patience: int, least_steps: int
) -> tuple[int, _State]:
    """Its number, from 1, and its state."""
    best_quality = -math.inf
    best = None
    for epoch, (steps, state) in enumerate(epochs, 1):
        measured = quality(state)
        if best is None or measured > best_quality:
            best_quality = measured
            best = (epoch, state)
        elif epoch - best[0] >= patience and steps >= least_steps:
            break
    assert best is not None
    return best


def _epochs_needed(trial: Training[_State], patience: int, least_steps: int) -> int | None:
    if trial.quality is None:
        return None
    return best_epoch(trial.epochs, trial.quality, patience, least_steps)[0]


def _with_last_items_held_out(data: Dataset) -> Dataset:
    train = data.train
    last = (train.age == 0) & (train.lengths[train.users] >= _SHORTEST_HISTORY_TO_VALIDATE)
    return attrs.evolve(data.without_rows(np.flatnonzero(last)), validation=train.where(last))
