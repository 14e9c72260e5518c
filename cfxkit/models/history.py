"""Models that read the history, and so can score any edit of it exactly."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from attrs import field, frozen

from cfxkit.base.arrays import Floats, Indices, Mask, spans
from cfxkit.base.packing import pack, unpack
from cfxkit.data.dataset import Dataset
from cfxkit.models.edits import EditableHistory
from cfxkit.models.model import Model

if TYPE_CHECKING:
    from torch import Tensor

MODEL_FILE = "model.safetensors"
_USERS_AT_ONCE = 32
_SCORES_REMEMBERED = 1 << 25


@frozen(eq=False, slots=False)
class HistoryModel(Model, ABC):
    """A base for `Model`s that offers `what-if` and `influence`."""

    data: Dataset

    @abstractmethod
    def score_histories(self, histories: Sequence[Indices]) -> Floats:
        """[histories, all items]. Each is oldest first, and may be empty.

        It repeats an item only if the recommender `takes_repeats`. For weights, override `score_events` too.
        """

    def score(self, users: Indices) -> Floats:
        if self.data.is_plain:
            return self.score_histories([self.data.train.of(user) for user in users])
        histories = map(self.data.events_of, users)
        return np.vstack([self.score_events(events, weights[None]) for events, weights in histories])

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        return self.score_histories([history[row] for row in kept])

    def influence(self, users: Indices, items: Indices) -> list[Floats]:
        histories = (EditableHistory.of(self, self.data, user) for user in users.tolist())
        return [history.slopes(targets) for history, targets in zip(histories, items, strict=True)]


@frozen(eq=False, slots=False)
class LinearModel(HistoryModel):
    """An item's score is the sum of its weights from the items of the history. It offers `gradient` too."""

    weights: Any
    """[from, to] in float32: an array, or a SciPy CSR array."""
    _totals: OrderedDict[bytes, Floats] = field(factory=OrderedDict, init=False)
    """The latest histories' scores, since edits of a history usually follow its scoring."""

    def score_histories(self, histories: Sequence[Indices]) -> Floats:
        from scipy import sparse

        items = np.concatenate(histories)
        offsets = np.cumsum([0, *map(len, histories)])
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
        if self.data.is_plain:
            for user, row in zip(users, scores, strict=True):
                self._remember(self.data.train.of(user), row.copy())
        return scores

    def score_events(self, events: Indices, weights: Floats) -> Floats:
        return _dense(weights.astype(np.float32) @ self.weights[events])

    def _remember(self, history: Indices, scores: Floats) -> None:
        self._totals[history.tobytes()] = scores
        if len(self._totals) * self.data.n_items > _SCORES_REMEMBERED:
            self._totals.popitem(last=False)

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        """Sums whichever is the less work: what is kept, or what is gone."""
        some = kept.any(0)
        lost = ~kept.all(0)
        if lost.sum() * 2 > some.sum():
            return _dense(kept[:, some].astype(np.float32) @ self.weights[history[some]])
        total = self._totals.get(history.tobytes())
        if total is None:
            total = self.score_histories([history])[0]
            self._remember(history, total)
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
        (folder / MODEL_FILE).write_bytes(pack(self.to_arrays(self.weights)))

    @classmethod
    def read_weights(cls, folder: Path, data: Dataset) -> Any:
        return cls.from_arrays(unpack(folder / MODEL_FILE), data)

    @staticmethod
    def to_arrays(weights: Any) -> dict[str, Any]:
        if isinstance(weights, np.ndarray):
            return {"weights": weights}
        return {"data": weights.data, "indices": weights.indices, "indptr": weights.indptr}

    @staticmethod
    def from_arrays(arrays: Mapping[str, Any], data: Dataset) -> Any:
        from scipy import sparse

        if "weights" in arrays:
            return arrays["weights"]
        weights = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), (data.n_items,) * 2)
        weights.check_format()
        return weights


def _dense(matrix: Any) -> Floats:
    return cast(Floats, matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
