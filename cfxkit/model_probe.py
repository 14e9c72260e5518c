"""A small sample of a model's scores, which shows that it repeats itself and that it is a run's model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from cfxkit.arrays import Floats, Indices
from cfxkit.config.component import Component
from cfxkit.data.dataset import Dataset
from cfxkit.errors import InputError

_USERS = 8
_ITEMS = 5
_SHORT_HISTORIES = (1, 2, 3, 5)
_ROUNDING = 1e-4


@frozen
class UserProbe:
    """A row for the user's history and, for a what-if model, one for each of a few edits of it."""

    user: int
    items: list[list[int]]
    """By row, the best unseen items."""
    scores: list[list[float]]


def take_probe(
    model: Any, recommender: Component[Any], data: Dataset, users: Sequence[int]
) -> list[UserProbe]:
    """Of a few of these users. Raises InputError if the model is not deterministic."""
    probe = []
    for user in evenly_spaced(users, _USERS):
        rows = repeatable_scores(model, recommender, data, user)
        items = [_best(row) for row in rows]
        scores = [row[best].tolist() for row, best in zip(rows, items, strict=True)]
        probe.append(UserProbe(user, [best.tolist() for best in items], scores))
    return probe


def matches(probe: UserProbe, model: Any, recommender: Component[Any], data: Dataset) -> bool:
    """Whether the same items have the same scores and are still the best, in whatever order they tie."""
    rows = repeatable_scores(model, recommender, data, probe.user)
    if len(rows) != len(probe.items):
        return False
    stored = np.concatenate(probe.scores)
    same_items = np.concatenate([row[items] for row, items in zip(rows, probe.items, strict=True)])
    best_now = np.concatenate([row[_best(row)] for row in rows])
    return alike(stored, same_items) and alike(stored, best_now)


def repeatable_scores(model: Any, recommender: Component[Any], data: Dataset, user: int) -> Floats:
    """[rows, all items], with -inf for the user's own items. The model is asked twice."""
    first = _scores(model, recommender, data, user)
    if not alike(first, _scores(model, recommender, data, user)):
        raise InputError(
            f"The recommender {recommender.name!r} is not deterministic: asked twice about the user "
            f"{data.user_ids[user]!r}, it gave different scores, so no explanation of it can be checked. "
            "Turn off dropout and sampling when it scores; for a torch module, call eval()."
        )
    return first


def alike(first: Floats, second: Floats) -> bool:
    """Whether they differ by no more than rounding."""
    if first.shape != second.shape:
        return False
    # The median, because some models mask items with a huge negative number.
    sizes = np.abs(first[np.isfinite(first) & (first != 0)])
    typical = np.median(sizes) if len(sizes) else 0
    return bool(np.allclose(second, first, rtol=_ROUNDING, atol=_ROUNDING * typical))


def evenly_spaced(values: Sequence[Any], count: int) -> list[Any]:
    places = np.linspace(0, len(values) - 1, min(count, len(values))).astype(int)
    return [values[place] for place in places]


def _scores(model: Any, recommender: Component[Any], data: Dataset, user: int) -> Floats:
    history = data.train.of(user)
    rows = np.array(model.score(np.array([user])), float)
    if "what-if" in recommender.instance.offers and len(history) > 1:
        places = np.arange(len(history))
        without_newest = places < len(history) - 1
        only_newest = [places >= len(history) - size for size in _SHORT_HISTORIES if size < len(history)]
        rows = np.vstack([rows, model.what_if(history, np.array([without_newest, *only_newest]))])
    rows[:, history] = -np.inf
    return rows


def _best(scores: Floats) -> Indices:
    count = min(_ITEMS, len(scores))
    best = np.argpartition(-scores, count - 1)[:count]
    best = best[np.argsort(-scores[best])]
    return best[scores[best] > -np.inf]
