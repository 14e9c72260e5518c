"""A small sample of a model's scores, which shows that it repeats itself and that it is a run's model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.errors import InputError
from cfxkit.data.dataset import Dataset
from cfxkit.engine.guards import known_items, load_model
from cfxkit.models.edits import EditableHistory
from cfxkit.pipeline.component import Component
from cfxkit.results.folder import require_model_files
from cfxkit.results.manifest import UserProbe
from cfxkit.results.records import Explanation, ReasonExplanation, Run

_USERS = 8
_ITEMS = 5
_SHORT_HISTORIES = (1, 2, 3, 5)
_ROUNDING = 1e-4

_EXPLANATIONS_CHECKED = 32


def take_probe(
    model: Any, recommender: Component[Any], data: Dataset, users: Sequence[int]
) -> list[UserProbe]:
    """Of a few of these users. Raises InputError if the model is not deterministic."""
    probe = []
    for user in evenly_spaced(users, _USERS):
        rows = repeatable_scores(model, recommender, data, user)
        items = [_best(row) for row in rows]
        scores = [row[best].tolist() for row, best in zip(rows, items, strict=True)]
        probe.append(UserProbe(user=user, items=[best.tolist() for best in items], scores=scores))
    return probe


def matches(probe: UserProbe, model: Any, recommender: Component[Any], data: Dataset) -> bool:
    """Whether the same items have the same scores and are still the best, in whatever order they tie."""
    rows = repeatable_scores(model, recommender, data, probe["user"])
    if len(rows) != len(probe["items"]):
        return False
    stored = np.concatenate(probe["scores"])
    same_items = np.concatenate([row[items] for row, items in zip(rows, probe["items"], strict=True)])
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
    if "what-if" in recommender.offers and len(history) > 1:
        places = np.arange(len(history))
        without_newest = places < len(history) - 1
        only_newest = [places >= len(history) - size for size in _SHORT_HISTORIES if size < len(history)]
        rows = np.vstack(
            [rows, EditableHistory.of(model, data, user).scores(np.array([without_newest, *only_newest]))]
        )
    rows[:, history] = -np.inf
    return rows


def _best(scores: Floats) -> Indices:
    count = min(_ITEMS, len(scores))
    best = np.argpartition(-scores, count - 1)[:count]
    best = best[np.argsort(-scores[best])]
    return best[scores[best] > -np.inf]


def open_model(run: Run, recommender: Component[Any], data: Dataset) -> Any:
    """Raises InputError if its files are damaged, if it is not deterministic, or if it is not the run's."""
    require_model_files(run)
    model = load_model(recommender, data, run.folder)
    if "probe" in run.manifest:
        difference = _difference_from_probe(run, model, recommender, data)
    else:  # cfxkit 0.3.0 stored none
        difference = _difference_from_explanations(run, model, recommender, data)
    if difference:
        raise InputError(
            f"The recommender {recommender.name!r} is not the model that {run.folder} explains: "
            f"{difference}. Give the same weights and code as in that run, or make a new run of this model."
        )
    return model


def _difference_from_probe(run: Run, model: Any, recommender: Component[Any], data: Dataset) -> str | None:
    for item in known_items(recommender):
        if item not in data.item_index:
            return f"it knows the item {item!r}, which the run does not"
    for probe in run.manifest["probe"]:
        if not matches(probe, model, recommender, data):
            return f"it gives other scores for the user {data.user_ids[probe['user']]!r}"
    return None


def _difference_from_explanations(
    run: Run, model: Any, recommender: Component[Any], data: Dataset
) -> str | None:
    for row in evenly_spaced(run.explanations, _EXPLANATIONS_CHECKED):
        scores = repeatable_scores(model, recommender, data, data.user_index[row.user])[0]
        if not _has_same_first_item(row, scores, data):
            return f"it puts another item first for the user {row.user!r}"
    return None


def _has_same_first_item(row: Explanation | ReasonExplanation, scores: Any, data: Dataset) -> bool:
    if isinstance(row, ReasonExplanation):
        ranked = scores[[data.item_index[item] for item in row.recommender_ranking]]
        return not len(ranked) or alike(ranked.max(keepdims=True), ranked[:1])
    if row.recommended is None:
        return True
    return alike(np.max(scores, keepdims=True), scores[[data.item_index[row.recommended]]])
