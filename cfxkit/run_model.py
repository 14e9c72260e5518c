"""Loads a finished run's model, and refuses any other."""

from typing import Any

import msgspec
import numpy as np

from cfxkit.config.component import Component
from cfxkit.data.dataset import Dataset
from cfxkit.errors import InputError
from cfxkit.model_probe import UserProbe, alike, evenly_spaced, matches, repeatable_scores
from cfxkit.preparation import known_items, load_model
from cfxkit.results import Explanation, ReasonExplanation, Run
from cfxkit.run_folder import require_model_files

_EXPLANATIONS_CHECKED = 32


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
    for probe in msgspec.convert(run.manifest["probe"], list[UserProbe]):
        if not matches(probe, model, recommender, data):
            return f"it gives other scores for the user {data.user_ids[probe.user]!r}"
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
