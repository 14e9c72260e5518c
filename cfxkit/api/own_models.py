"""Recommenders made from what a user already has in Python."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from attrs import field, frozen

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.errors import InputError
from cfxkit.components.context import Context
from cfxkit.components.kinds import Recommender
from cfxkit.data.dataset import Dataset, id_text
from cfxkit.models.history import HistoryModel
from cfxkit.models.model import Model

_PAIRS_CHECKED = 64
_NO_OPTION = {"option": False}
"""Marks a field that is neither hashed nor written to the manifest."""


def from_function(
    score: Callable[[list[list[Any]]], Any], items: Iterable[Any], *, identity: str | None = None
) -> "_Function":
    """A what-if recommender.

    Args:
        score: from a list of histories, each a list of IDs as in `items`, oldest first and perhaps empty,
            to an array [histories, items]. It must be deterministic.
        items: the ID of each column, or None for one that is no item. All join the run's catalogue.
        identity: a text that you change whenever the model changes. Without it, nothing that depends on
            the model is cached.
    """
    return _Function(identity, list(items), score)


def from_torch(
    module: Any,
    users: Iterable[Any],
    items: Iterable[Any],
    *,
    objective: Literal["bce", "bpr", "mse"],
    negatives: int = 4,
    weight_decay: float | None = None,
    user_tables: Sequence[str] | None = None,
    item_tables: Sequence[str] | None = None,
    identity: str | None = None,
) -> "_Module":
    """A recommender with influence and refit, from a copy of a trained embedding model.

    Args:
        module: `module(user_rows, item_rows)` gives each pair's score; for "bce", its logit.
        users: the ID of each row of the user tables. Give None for a padding row.
        items: likewise. All join the run's catalogue.
        objective: the loss that it was trained on.
        negatives: for "bce", how many were drawn for each interaction.
        weight_decay: as the optimiser had it, on a mean loss. Default: inferred from the weights.
        user_tables: names of parameters. Default: all that have a row for each user.
        item_tables: likewise.
        identity: as for `from_function`.
    """
    if objective not in ("bce", "bpr", "mse"):
        raise InputError(f'objective must be "bce", "bpr" or "mse", not {objective!r}.')
    frozen_copy = copy.deepcopy(module).cpu().eval().requires_grad_(False)
    return _Module(
        identity,
        list(items),
        objective,
        negatives,
        weight_decay,
        frozen_copy,
        list(users),
        user_tables,
        item_tables,
    )


@frozen(eq=False, slots=False)
class _InMemory(Recommender):
    given_identity: str | None = field(metadata=_NO_OPTION)
    items: list[Any] = field(metadata=_NO_OPTION)

    def load(self, folder: Path, data: Dataset) -> Model:
        return self.model(data)

    def plan(self, data: Dataset) -> None:
        self.model(data)

    def fit(self, context: Context) -> Model:
        return self.model(context.data)

    @abstractmethod
    def model(self, data: Dataset) -> Model: ...

    def identity(self) -> str | None:
        return self.given_identity

    def known_items(self) -> list[Any]:
        return [item for item in self.items if item is not None]


@frozen(eq=False, slots=False)
class _Function(_InMemory):
    function: Callable[[list[list[Any]]], Any] = field(metadata=_NO_OPTION)
    name = "function"
    takes_repeats = True
    offers = frozenset({"what-if", "influence"})

    def model(self, data: Dataset) -> "_FunctionModel":
        return _FunctionModel(data, self, _rows(self.items, data.item_ids, "items"))


@frozen(eq=False, slots=False)
class _FunctionModel(HistoryModel):
    source: _Function
    columns: Indices

    def score_histories(self, histories: Sequence[Indices]) -> Floats:
        items = self.source.items
        answer = self.source.function(
            [[items[at] for at in self.columns[history].tolist()] for history in histories]
        )
        scores = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer, float)
        if scores.shape != (len(histories), len(items)):
            raise InputError(f"The function gave shape {scores.shape}, not {len(histories), len(items)}.")
        scores = scores[:, self.columns]
        finite = np.isfinite(scores).all(1)
        if not finite.all():
            shortest = min(len(histories[row]) for row in np.flatnonzero(~finite).tolist())
            raise InputError(
                f"The function's scores must be finite, but are not for a history of {shortest} items."
            )
        return scores

    def save(self, folder: Path) -> None:
        """A function cannot be saved without a pickle."""


@frozen(eq=False, slots=False)
class _Module(_InMemory):
    objective: str
    negatives: int
    weight_decay: float | None
    module: Any = field(metadata=_NO_OPTION)
    users: list[Any] = field(metadata=_NO_OPTION)
    user_tables: Sequence[str] | None = field(metadata=_NO_OPTION)
    item_tables: Sequence[str] | None = field(metadata=_NO_OPTION)
    name = "torch"
    offers = frozenset({"influence", "refit"})

    def model(self, data: Dataset) -> Model:
        import torch

        from cfxkit.embedding import CrossEntropy, EmbeddingModel, Objective, Pairwise, SquaredError
        from cfxkit.embedding.scorers import ModuleScorer

        if self.objective == "mse" and (not data.has_ratings or np.isnan(data.train.ratings).any()):
            raise InputError('objective = "mse" needs a rating for every interaction.')
        rows = [
            torch.from_numpy(_rows(*side))
            for side in ((self.users, data.user_ids, "users"), (self.items, data.item_ids, "items"))
        ]
        tables = [
            self._tables(self.user_tables, len(self.users), "user"),
            self._tables(self.item_tables, len(self.items), "item"),
        ]
        if tables[0].keys() & tables[1].keys():
            raise InputError("There are as many users as items, so name user_tables and item_tables.")
        user_vectors, item_vectors = (
            torch.cat([table[side_rows].reshape(len(side_rows), -1).float() for table in side.values()], 1)
            for side, side_rows in zip(tables, rows, strict=True)
        )
        scorer = ModuleScorer(self.module, tables[0], tables[1], user_vectors, item_vectors)
        users, items = (torch.linspace(0, len(side) - 1, _PAIRS_CHECKED).long() for side in rows)
        direct = self.module(rows[0][users], rows[1][items]).flatten().float()
        if not torch.allclose(direct, scorer.scores(user_vectors[users], items[:, None])[:, 0], 1e-3, 1e-4):
            raise InputError(
                "The module's scores depend on more of a user or item than their rows of the tables."
            )
        decay = self.weight_decay or 0
        objectives: dict[str, Objective] = {
            "bce": CrossEntropy(decay, self.negatives),
            "bpr": Pairwise(decay),
            "mse": SquaredError(decay),
        }
        model = EmbeddingModel(scorer, objectives[self.objective], data)
        return model if self.weight_decay is not None else model.with_implied_decay()

    def _tables(self, names: Sequence[str] | None, rows: int, side: str) -> dict[str, Any]:
        parameters = dict(self.module.named_parameters())
        fitting = {name: table for name, table in parameters.items() if table.shape[:1] == (rows,)}
        if not fitting or set(names or ()) - fitting.keys():
            shapes = ", ".join(f"{name} {tuple(table.shape)}" for name, table in parameters.items())
            raise InputError(
                f"The {side} tables must have {rows:,} rows, one for each ID. The module has {shapes}."
            )
        return {name: fitting[name] for name in names or fitting}


def _rows(ids: Sequence[Any], wanted: Sequence[str], what: str) -> Indices:
    named = [(id_text(name), row) for row, name in enumerate(ids) if name is not None]
    rows = dict(named)
    if len(rows) < len(named):
        raise InputError(f"The model's {what} hold an ID twice.")
    if missing := [name for name in wanted if name not in rows]:
        raise InputError(
            f"{len(missing):,} of the data's {what} are not among the model's, such as {missing[0]!r}."
        )
    return np.array([rows[name] for name in wanted])
