"""Models that read the history, and so can score any edit of it exactly."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from attrs import field, frozen

from cfxkit.base.arrays import Floats, Indices, Mask, among, spans
from cfxkit.base.packing import pack, unpack
from cfxkit.data.dataset import Dataset
from cfxkit.models.capabilities import WhatIf
from cfxkit.models.ranking import SCORES_AT_ONCE

if TYPE_CHECKING:
    from torch import Tensor

MODEL_FILE = "model.safetensors"
_USERS_AT_ONCE = 32
_SCORES_REMEMBERED = 1 << 25


@frozen(eq=False, slots=False)
class HistoryModel(ABC):
    """A base for `Model`s that offers `what-if` and `influence`."""

    data: Dataset

    @abstractmethod
    def score_histories(self, histories: Sequence[Indices]) -> Floats:
        """[histories, all items]. Each is oldest first, and may be empty."""

    def score(self, users: Indices) -> Floats:
        return self.score_histories([self.data.train.of(user) for user in users])

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        return self.score_histories([history[own] for own in kept])

    def slopes(self, history: Indices, items: Indices) -> Floats:
        """[items, history]: score now minus score without each one. A subclass may estimate it faster."""
        return leave_one_out(self, history, items, self.data.n_items)

    def influence(self, users: Indices, items: Indices) -> list[Floats]:
        return [self.slopes(self.data.train.of(user), own) for user, own in zip(users, items, strict=True)]


def leave_one_out(model: WhatIf, history: Indices, items: Indices, n_items: int) -> Floats:
    """[items, history]: score now minus score without each one."""
    places = np.arange(-1, len(history))
    parts = spans(len(places), SCORES_AT_ONCE // max(n_items, len(history)))
    scores = np.vstack([model.what_if(history, places[span, None] != places[1:])[:, items] for span in parts])
    differences: Floats = (scores[:1] - scores[1:]).T
    return differences


@frozen(eq=False, slots=False)
class LinearModel(HistoryModel):
    """An item's score is the sum of its weights from the items of the history. It offers `gradient` too."""

    weights: Any
    """[from, to] in float32: an array, or a SciPy CSR array."""
    _totals: OrderedDict[bytes, Floats] = field(factory=OrderedDict, init=False)
    """The latest histories' scores, since edits of a history usually follow its scoring."""

    def score_histories(self, histories: Sequence[Indices]) -> Floats:
        from scipy import sparse

        items, offsets = np.concatenate(histories), np.cumsum([0, *map(len, histories)])
        shape = (len(histories), self.data.n_items)
        # With wider indices than the weights', SciPy would copy all of those for each product.
        indices = (items.astype(np.int32), offsets.astype(np.int32))
        bags = sparse.csr_array((np.ones(len(items), np.float32), *indices), shape)
        bags.sort_indices()  # so that a sum has the same order alone and in a batch
        if len(histories) == 1 or not isinstance(self.weights, np.ndarray):
            return _dense(bags @ self.weights)
        # By columns, each row of weights is fetched once for all the users who have its item.
        return np.vstack(
            [bags[span].tocsc() @ self.weights for span in spans(len(histories), _USERS_AT_ONCE)]
        )

    def score(self, users: Indices) -> Floats:
        scores = HistoryModel.score(self, users)
        for user, own in zip(users, scores, strict=True):
            self._remember(self.data.train.of(user), own.copy())
        return scores

    def _remember(self, history: Indices, scores: Floats) -> None:
        self._totals[history.tobytes()] = scores
        if len(self._totals) * self.data.n_items > _SCORES_REMEMBERED:
            self._totals.popitem(last=False)

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        """Sums whichever is the less work: what is kept, or what is gone."""
        some, lost = kept.any(0), ~kept.all(0)
        if lost.sum() * 2 > some.sum():
            return _dense(kept[:, some].astype(np.float32) @ self.weights[history[some]])
        if (total := self._totals.get(history.tobytes())) is None:
            self._remember(history, total := self.score_histories([history])[0])
        return total - _dense((~kept[:, lost]).astype(np.float32) @ self.weights[history[lost]])

    def slopes(self, history: Indices, items: Indices) -> Floats:
        if isinstance(self.weights, np.ndarray):
            return cast(Floats, self.weights[history[:, None], items].T)
        return _dense(self.weights[history][:, items]).T

    def soft_scores(self, shares: "Tensor") -> "Tensor":
        import torch

        if isinstance(self.weights, np.ndarray):
            return shares @ torch.from_numpy(self.weights)
        entries = self.weights.T.tocoo()
        transposed = torch.sparse_coo_tensor(
            torch.from_numpy(np.stack(entries.coords)), entries.data, entries.shape, check_invariants=False
        )
        return (transposed @ shares.T).T

    def save(self, folder: Path) -> None:
        parts = ("data", "indices", "indptr")
        dense = isinstance(self.weights, np.ndarray)
        arrays = {"weights": self.weights} if dense else {name: getattr(self.weights, name) for name in parts}
        (folder / MODEL_FILE).write_bytes(pack(arrays))

    @staticmethod
    def read_weights(folder: Path, data: Dataset) -> Any:
        from scipy import sparse

        arrays = unpack(folder / MODEL_FILE)
        if "weights" in arrays:
            return arrays["weights"]
        weights = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), (data.n_items,) * 2)
        weights.check_format()
        return weights


@frozen(eq=False)
class Edited:
    """A what-if model's scores of `data`'s histories, less some items of some users."""

    model: WhatIf
    data: Dataset
    removed: Mapping[int, Sequence[int]]
    _last: dict[bytes, Floats] = field(factory=dict, init=False)
    """A check asks about the same users twice: for two scores, and for the best item."""

    def score(self, users: Indices) -> Floats:
        if (key := users.tobytes()) not in self._last:
            histories = [(self.data.train.of(user), self.removed.get(user, ())) for user in users.tolist()]
            self._last.clear()
            self._last[key] = np.vstack(
                [self.model.what_if(own, ~among(own, gone)[None]) for own, gone in histories]
            )
        return self._last[key]


def _dense(matrix: Any) -> Floats:
    return cast(Floats, matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
