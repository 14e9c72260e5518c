"""Recommenders made from what a user already has in Python."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from attrs import field, frozen

from cfxkit.arrays import Floats, Indices, spans
from cfxkit.context import Context
from cfxkit.data.dataset import Dataset, id_text
from cfxkit.errors import InputError
from cfxkit.protocols import Capability, Model
from cfxkit.ranking import SCORES_AT_ONCE
from cfxkit.what_if.models import HistoryModel

_PAIRS_CHECKED = 64


def from_function(score: Callable[[list[list[Any]]], Any], items: Iterable[Any]) -> "_Function":
    """A what-if recommender.

    Args:
        score: from a list of histories, each a list of IDs as in `items`, oldest first and perhaps empty,
            to an array [histories, items]. It must be deterministic.
        items: the ID of each column.
    """
    return _Function(score, list(items))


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
) -> "_Module":
    """A recommender with influence and refit, from a copy of a trained embedding model.

    Args:
        module: `module(user_rows, item_rows)` gives each pair's score; for "bce", its logit.
        users: the ID of each row of the user tables. Give None for a padding row.
        items: likewise.
        objective: the loss that it was trained on.
        negatives: for "bce", how many were drawn for each interaction.
        weight_decay: as the optimiser had it, on a mean loss. Default: inferred from the weights.
        user_tables: names of parameters. Default: all that have a row for each user.
        item_tables: likewise.
    """
    if objective not in ("bce", "bpr", "mse"):
        raise InputError(f'objective must be "bce", "bpr" or "mse", not {objective!r}.')
    own = copy.deepcopy(module).cpu().eval().requires_grad_(False)
    return _Module(
        objective, negatives, weight_decay, own, list(users), list(items), user_tables, item_tables
    )


def _held() -> Any:
    """A field that is no option: it is neither hashed nor written to the manifest."""
    return field(metadata={"option": False})


@frozen(eq=False, slots=False)
class _InMemory(ABC):
    def load(self, folder: Path, data: Dataset) -> Model:
        return self.model(data)

    def plan(self, data: Dataset) -> None:
        self.model(data)

    def fit(self, context: Context) -> Model:
        return self.model(context.data)

    @abstractmethod
    def model(self, data: Dataset) -> Model: ...

    def identity(self, data: Dataset) -> str:
        """What it answers for every user, since its code and weights may change from call to call."""
        model, digest, users = self.model(data), hashlib.sha256(), np.arange(data.n_users)
        for span in spans(len(users), SCORES_AT_ONCE // data.n_items):
            digest.update(model.score(users[span]).tobytes())
        return digest.hexdigest()


@frozen(eq=False, slots=False)
class _Function(_InMemory):
    function: Callable[[list[list[Any]]], Any] = _held()
    items: list[Any] = _held()
    name: ClassVar[str] = "function"
    offers: ClassVar[frozenset[Capability]] = frozenset({"what-if", "influence"})

    def model(self, data: Dataset) -> "_FunctionModel":
        return _FunctionModel(data, self, _rows(self.items, data.item_ids, "items"))


@frozen(eq=False, slots=False)
class _FunctionModel(HistoryModel):
    source: _Function
    columns: Indices

    def score_histories(self, histories: Sequence[Indices]) -> Floats:
        items = self.source.items
        answer = self.source.function([[items[at] for at in self.columns[own].tolist()] for own in histories])
        scores = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer, float)
        if scores.shape != (len(histories), len(items)):
            raise InputError(f"The function gave shape {scores.shape}, not {len(histories), len(items)}.")
        if not np.isfinite(scores := scores[:, self.columns]).all():
            sizes = sorted(
                {len(own) for own, row in zip(histories, scores, strict=True) if not np.isfinite(row).all()}
            )
            raise InputError(
                f"The function's scores must be finite, but are not for a history of {sizes[0]} items."
            )
        return scores

    def save(self, folder: Path) -> None:
        """A function cannot be saved without a pickle."""


@frozen(eq=False, slots=False)
class _Module(_InMemory):
    objective: str
    negatives: int
    weight_decay: float | None
    module: Any = _held()
    users: list[Any] = _held()
    items: list[Any] = _held()
    user_tables: Sequence[str] | None = _held()
    item_tables: Sequence[str] | None = _held()
    name: ClassVar[str] = "torch"
    offers: ClassVar[frozenset[Capability]] = frozenset({"influence", "refit"})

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
            torch.cat([table[own].reshape(len(own), -1).float() for table in side.values()], 1)
            for side, own in zip(tables, rows, strict=True)
        )
        scorer = ModuleScorer(self.module, tables[0], tables[1], user_vectors, item_vectors)
        users, items = (torch.linspace(0, len(own) - 1, _PAIRS_CHECKED).long() for own in rows)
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


def _rows(own: Sequence[Any], wanted: Sequence[str], what: str) -> Indices:
    named = [(id_text(name), row) for row, name in enumerate(own) if name is not None]
    if len(rows := dict(named)) < len(named):
        raise InputError(f"The model's {what} hold an ID twice.")
    if missing := [name for name in wanted if name not in rows]:
        raise InputError(
            f"{len(missing):,} of the data's {what} are not among the model's, such as {missing[0]!r}."
        )
    return np.array([rows[name] for name in wanted])
