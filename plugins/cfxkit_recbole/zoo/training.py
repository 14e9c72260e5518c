"""Trains a RecBole model from nothing, stopping when it no longer improves on validation data."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from cfxkit import Context, Dataset, Weights
from cfxkit.embedding import spread
from cfxkit_recbole.stopping import Training, ValidationSample, train_until_no_gain
from cfxkit_recbole.zoo.adapters import quick_scores
from cfxkit_recbole.zoo.descent import ModuleDescent
from cfxkit_recbole.zoo.families import FAMILIES
from cfxkit_recbole.zoo.trained import Trained

_MOST_VALIDATION_ROWS = 4000
# Most of these models first learn popularity alone, and rest there for a while.
_LEAST_STEPS = 600


def train_anew(settings: Mapping[str, Any], epochs: int, patience: int, context: Context) -> Trained:
    if FAMILIES[settings["model"]] == "linear":
        return Trained.of(settings, context.data)

    def train(data: Dataset) -> Trained:
        start = partial(_start, settings, epochs, context)
        return Trained.of(settings, data, train_until_no_gain(start, data, patience, _LEAST_STEPS))

    return spread(train, [context.data])[0]


def _start(settings: Mapping[str, Any], epochs: int, context: Context, data: Dataset) -> Training[Weights]:
    trained = Trained.of(settings, data, device=context.device)
    sample = ValidationSample(data, _MOST_VALIDATION_ROWS, context)

    def quality(_: Weights) -> float:
        """The module still holds the newest weights, which saves building another."""
        return sample.ndcg(quick_scores(trained).score_items)

    return Training(_train_epochs(trained, epochs, context), quality if sample.can_rank else None)


def _train_epochs(trained: Trained, epochs: int, context: Context) -> Iterator[tuple[int, Weights]]:
    descent = ModuleDescent(trained, context.seed)
    with context.progress.task("  epochs", epochs) as advance:
        for epoch in range(1, epochs + 1):
            descent.advance(descent.steps_per_epoch)
            advance(1)
            yield epoch * descent.steps_per_epoch, trained.weights
