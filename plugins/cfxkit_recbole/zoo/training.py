"""Trains a RecBole model from nothing, stopping when it no longer improves on validation data."""

import math
from collections.abc import Mapping
from typing import Any

from cfxkit import Context, SampledRanking, score_items
from cfxkit.embedding import spread
from cfxkit_recbole.zoo.adapters import quick_scores
from cfxkit_recbole.zoo.descent import Descent
from cfxkit_recbole.zoo.families import FAMILIES
from cfxkit_recbole.zoo.trained import Trained

_MOST_VALIDATION_ROWS = 4000
# Most of these models first learn popularity alone, and rest there for a while.
_LEAST_STEPS = 600


def train_anew(settings: Mapping[str, Any], epochs: int, patience: int, context: Context) -> Trained:
    """Without validation data it trains all `epochs`."""
    data = context.data
    if FAMILIES[settings["model"]] == "linear":
        return Trained.of(settings, data)
    sampled = context.rng("validation").permutation(len(data.validation.items)) < _MOST_VALIDATION_ROWS
    known = [data.train, data.validation.where(~sampled)]
    ranking = SampledRanking(data.validation.where(sampled), known, data.n_items, context.seed)

    def quality(trained: Trained) -> float:
        model = quick_scores(trained)
        measured = ranking.measure(lambda users, items: score_items(model, users, items, data.n_items))
        return float(measured["ndcg@10"].mean())

    def train(trained: Trained) -> Trained:
        descent, best, best_epoch, weights = Descent(trained, context.seed), -math.inf, 0, None
        with context.progress.task("  epochs", epochs) as advance:
            for epoch in range(1, epochs + 1):
                descent.advance(descent.steps_per_epoch)
                advance(1)
                if not (patience and len(ranking)):
                    continue
                if (now := quality(trained)) > best:
                    best, best_epoch, weights = now, epoch, trained.weights
                elif epoch - best_epoch >= patience and epoch * descent.steps_per_epoch >= _LEAST_STEPS:
                    break
        return Trained.of(settings, data, weights or trained.weights)

    return spread(train, [Trained.of(settings, data, device=context.device)])[0]
