"""A checkpoint holds no IDs. This lines its tables up with the data, and checks that they belong together."""

from pathlib import Path

import numpy as np

from cfxkit import Dataset, Floats, Histories, HistoryModel, Indices, InputError, Model
from cfxkit_recbole.compat import build_model
from cfxkit_recbole.zoo.adapters import adapt
from cfxkit_recbole.zoo.checkpoint import Checkpoint, read_checkpoint
from cfxkit_recbole.zoo.families import FAMILIES
from cfxkit_recbole.zoo.trained import Trained

# Sizes that no layer has, by which a trial model shows the axes that run over users and items.
_SIDES = {1009: "user", 1013: "item"}
_USERS_CHECKED = 1000
_SCORES_CHECKED = 1 << 23
_SHUFFLES = 40
_NEIGHBOURS = 8
_LEAST_DEVIATIONS = 3
_PERSONAL_SHARE = 0.3
_ONE_HIDDEN_IN = 3


def table_sizes(checkpoint: Checkpoint, path: Path) -> dict[str, int]:
    """How many users and items it has, padding aside; only items, for a model without user tables."""
    return {
        side: checkpoint.weights[name].shape[axis] - 1
        for name, axes in _axes(checkpoint, path).items()
        for axis, side in axes.items()
    }


def from_checkpoint(path: Path, data: Dataset) -> Model:
    checkpoint = read_checkpoint(path)
    rows = {"user": np.append(0, data.user_order + 1), "item": np.append(0, data.item_order + 1)}
    weights = dict(checkpoint.weights)
    sides = set()
    for name, axes in _axes(checkpoint, path).items():
        for axis, side in axes.items():
            weights[name] = weights[name].take(rows[side], axis)
            sides.add(side)
    model = adapt(Trained.of(checkpoint.settings, data, weights))
    if not _knows_the_log(model, data, "user" in sides):
        raise InputError(
            f"{path} does not match the data: it scores the log's interactions no higher than others. "
            "RecBole numbers users and items in file order, so give the log that it was trained on, unsorted."
        )
    return model


def _axes(checkpoint: Checkpoint, path: Path) -> dict[str, dict[int, str]]:
    family = FAMILIES[checkpoint.model]
    users, items = _SIDES
    if family == "linear":
        return {"item_similarity": {0: "item", 1: "item"}}
    rows = np.arange(users - 1)
    trial = build_model(
        checkpoint.settings,
        family == "sequence",
        Histories.group(rows, rows, rows * 1.0, len(rows)),
        items - 1,
        rows,
    )
    shapes = {name: tuple(tensor.shape) for name, tensor in trial.state_dict().items()}
    for name in shapes | checkpoint.weights:
        in_both = name in shapes and name in checkpoint.weights
        if not in_both or not _same_layer(shapes[name], checkpoint.weights[name].shape):
            raise InputError(f"{path} is not RecBole's own {checkpoint.model}: {name} differs.")
    return {
        name: {axis: _SIDES[size] for axis, size in enumerate(shape) if size in _SIDES}
        for name, shape in shapes.items()
    }


def _same_layer(trial: tuple[int, ...], saved: tuple[int, ...]) -> bool:
    """Whether two shapes differ in nothing but the numbers of users and items."""
    if len(trial) != len(saved):
        return False
    return all(size == saved_size or size in _SIDES for size, saved_size in zip(trial, saved, strict=True))


def _knows_the_log(model: Model, data: Dataset, has_users: bool) -> bool:
    """Whether real interactions outscore those with rows swapped among neighbours in RecBole's numbering.

    Neighbours, because early rows are popular in any order of the log.
    """
    count = min(data.n_users, _USERS_CHECKED, max(_NEIGHBOURS, _SCORES_CHECKED // data.n_items))
    users = np.argsort(data.user_order)[np.linspace(0, data.n_users - 1, count).astype(np.int64)]
    train = data.train
    rows, owners = train.rows(users)
    rng = np.random.default_rng(0)
    if isinstance(model, HistoryModel):
        # It might echo its input under any numbering, so it must foresee items that it is not shown.
        hidden = np.maximum(train.lengths // _ONE_HIDDEN_IN, 1)
        scores = model.score_histories([train.of(user)[: -hidden[user]] for user in users])
        newest = train.age[rows] < hidden[train.users[rows]]
        rows = rows[newest]
        owners = owners[newest]
    else:
        scores = model.score(users)
    scores = scores[:, np.argsort(data.item_order)].astype(float)
    items = np.argsort(np.argsort(data.item_order))[data.train.items[rows]]

    def swapped(size: int) -> Indices:
        return np.argsort(np.arange(size) // _NEIGHBOURS + rng.random(size))

    def stands_out(others: list[Floats]) -> bool:
        means = [other.mean() for other in others]
        return bool(scores[owners, items].mean() > np.mean(means) + _LEAST_DEVIATIONS * np.std(means))

    if not stands_out([scores[owners, swapped(data.n_items)[items]] for _ in range(_SHUFFLES)]):
        return False
    # A model that has learnt little but popularity cannot tell users apart, nor be misread by their order.
    personal = scores - scores.mean(0) - scores.mean(1, keepdims=True)
    if not has_users or personal.var() <= _PERSONAL_SHARE * scores.var():
        return True
    scores -= scores.mean(1, keepdims=True)
    return stands_out([scores[swapped(count)[owners], items] for _ in range(_SHUFFLES)])
