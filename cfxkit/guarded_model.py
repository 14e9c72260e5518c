"""A plugin's model as the rest of cfxkit sees it: answers are checked, and failures name the recommender."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cfxkit.arrays import Floats, Indices
from cfxkit.config.component import Component
from cfxkit.data.dataset import Dataset

_METHODS = {
    "what-if": ("what_if",),
    "influence": ("influence",),
    "refit": ("refit", "refit_slopes"),
    "retrain": ("retrain",),
    "gradient": ("soft_scores",),
}


def guard(model: Any, recommender: Component[Any], data: Dataset) -> Any:
    """For a model fresh from `fit` or `load`, which must have the methods of all that is on offer."""
    wanted = [
        "score",
        "save",
        *(name for own in sorted(recommender.instance.offers) for name in _METHODS[own]),
    ]
    with recommender.blamed():
        if missing := [name for name in wanted if not hasattr(model, name)]:
            raise TypeError(f"its model, a {type(model).__name__}, lacks the method {' and '.join(missing)}")
    return GuardedModel(model, recommender, data)


class GuardedModel:
    """Has just the members that the model has, since optional ones are looked for by name."""

    def __init__(self, model: Any, recommender: Component[Any], data: Dataset) -> None:
        self.unguarded, self._recommender, self._data = model, recommender, data

    def __reduce__(self) -> tuple[Any, ...]:
        return GuardedModel, (self.unguarded, self._recommender, self._data)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.unguarded, name)
        if not callable(member):
            return member
        check: Callable[..., Any] | None = getattr(type(self), f"_checked_{name}", None)

        def call(*arguments: Any) -> Any:
            with self._recommender.blamed():
                answer = member(*arguments)
                return check(self, answer, *arguments) if check else answer

        return call

    def _checked_score(self, scores: Any, users: Indices) -> Floats:
        return _scores(scores, (len(users), self._data.n_items), "score must give [users, all items]")

    def _checked_score_items(self, scores: Any, users: Indices, items: Indices) -> Floats:
        return _scores(scores, items.shape, "score_items must give [users, n]")

    def _checked_what_if(self, scores: Any, history: Indices, kept: Any) -> Floats:
        return _scores(scores, (len(kept), self._data.n_items), "what_if must give [edits, all items]")

    def _checked_slopes(self, slopes: Any, history: Indices, items: Indices) -> Floats:
        return _scores(slopes, (len(items), len(history)), "slopes must give [items, history]")

    def _checked_influence(self, values: Sequence[Any], users: Indices, items: Indices) -> list[Floats]:
        if len(values) != len(users):
            raise ValueError(f"it gave the influences of {len(values)} users, not {len(users)}")
        return [
            _scores(own, (items.shape[1], length), "a user's influence must be [items, history]")
            for own, length in zip(values, self._data.train.lengths[users].tolist(), strict=True)
        ]

    _checked_refit_slopes = _checked_influence

    def _checked_refit(self, copy: Any, *_: Any) -> "GuardedModel":
        if not hasattr(copy, "score"):
            raise TypeError(f"a refit or retraining must give a model, not a {type(copy).__name__}")
        return GuardedModel(copy, self._recommender, self._data)

    _checked_with_weights = _checked_refit

    def _checked_retrain(self, copies: Sequence[Any], plans: Sequence[Any], *_: Any) -> list["GuardedModel"]:
        if len(copies) != len(plans):
            raise ValueError(f"it gave {len(copies)} models for {len(plans)} retrainings")
        return list(map(self._checked_refit, copies))

    def _checked_with_last_user(self, model: Any, data: Dataset) -> "GuardedModel":
        return GuardedModel(model, self._recommender, data)


def _scores(answer: Any, shape: tuple[int, ...], rule: str) -> Floats:
    scores = np.asarray(answer)
    if scores.shape != shape:
        raise ValueError(f"{rule}, which is {shape} here, not {scores.shape}")
    if scores.dtype.kind != "f":
        scores = scores.astype(float)
    if scores.size and not scores.max() < np.inf:
        raise ValueError(f"{rule} as a number for every item, without NaN or infinity")
    return scores
