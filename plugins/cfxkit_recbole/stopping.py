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
# A smaller loss of quality than this share is within the noise of validation.
_TOLERATED_LOSS = 0.02


@frozen
class Training(Generic[_State]):
    epochs: Iterator[tuple[int, _State]]
    """Trains as it is read. After each epoch, it gives the steps so far and the model's state."""
    quality: Callable[[_State], float] | None
    """Of the newest state (any, with `finish`); higher is better. None if nothing can be validated."""
    finish: Callable[[_State], _State] | None = None
    """A last step after the best epoch, which is taken unless validation shows that it does harm."""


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

    Without a validation split, a trial without each user's last item finds the number of epochs, and
    whether to take the finishing step.
    """
    trial = None
    if patience and not len(data.validation.items):
        trial = _validate(start(_with_last_items_held_out(data)), patience, least_steps)
    training = start(data)
    validated = _validate(training, patience, least_steps) if patience else None
    if validated:
        return validated.state
    epochs = trial.epochs if trial else None
    _, state = deque(islice(training.epochs, epochs), maxlen=1).pop()
    if trial and trial.finished and training.finish:
        return training.finish(state)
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


@frozen
class _Validated(Generic[_State]):
    state: _State
    epochs: int
    finished: bool


def _validate(training: Training[_State], patience: int, least_steps: int) -> _Validated[_State] | None:
    if training.quality is None:
        return None
    epochs, state = best_epoch(training.epochs, training.quality, patience, least_steps)
    if training.finish:
        before = training.quality(state)
        finished = training.finish(state)
        if training.quality(finished) >= before - _TOLERATED_LOSS * abs(before):
            return _Validated(finished, epochs, finished=True)
    return _Validated(state, epochs, finished=False)


def _with_last_items_held_out(data: Dataset) -> Dataset:
    train = data.train
    last = (train.age == 0) & (train.lengths[train.users] >= _SHORTEST_HISTORY_TO_VALIDATE)
    return attrs.evolve(data.without_rows(np.flatnonzero(last)), validation=train.where(last))
