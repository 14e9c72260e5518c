"""Every import of RecBole's code, with each workaround and its reason.

Its files of default settings are read, without importing it, in `zoo.settings`.
"""

import importlib
import warnings
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal
from unittest import mock

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cfxkit import Histories, Indices
from cfxkit.embedding import seeded

if TYPE_CHECKING:
    import pandas as pd

# Fixed in RecBole 1.2.0, whose checkpoints therefore lack the setting that 1.2.1 asks for.
_SIMPLEX_DROPOUT = 0.1


def build_neumf(
    n_users: int, n_items: int, embedding: int, hidden: Sequence[int], seed: int
) -> torch.nn.Module:
    """RecBole's NeuMF. Its tables have one more row than there are users or items: row 0 is padding."""
    # The model's own module, because `recbole.quick_start` imports a ray that fails on NumPy 2.
    from recbole.model.general_recommender.neumf import NeuMF

    config = _Settings(
        USER_ID_FIELD="user",
        ITEM_ID_FIELD="item",
        LABEL_FIELD="label",
        NEG_PREFIX="neg_",
        mf_embedding_size=embedding,
        mlp_embedding_size=embedding,
        mlp_hidden_size=list(hidden),
        dropout_prob=0.0,
        mf_train=True,
        mlp_train=True,
    )
    # RecBole's Dataset silently corrupts its padding under pandas 3. The model asks it only for sizes.
    dataset = SimpleNamespace(num={"user": n_users + 1, "item": n_items + 1}.get)
    with seeded(seed):
        module: torch.nn.Module = NeuMF(config, dataset)
    return module


class _Settings(dict[str, Any]):
    """Stands in for RecBole's Config, which needs NumPy 1, reads sys.argv and calls eval on values."""

    @property
    def device(self) -> str:
        return str(self.get("device", "cpu"))

    def __missing__(self, key: str) -> None:
        return None


class _Interactions:
    """Stands in for RecBole's Dataset in a model's constructor. Row and column 0 are padding."""

    def __init__(self, settings: Mapping[str, Any], train: Histories, n_items: int, order: Indices) -> None:
        self.user_num = train.n_users + 1
        self.item_num = n_items + 1
        self._train = train
        self._order = order
        self.num = {settings["USER_ID_FIELD"]: self.user_num, settings["ITEM_ID_FIELD"]: self.item_num}.get
        self.field2seqlen = {"item_id_list": settings["MAX_ITEM_LIST_LENGTH"]}

    def inter_matrix(self, form: Literal["coo", "csr"] = "coo") -> Any:
        ones = np.ones(len(self._train.items), np.float32)
        positions = (self._train.users + 1, self._train.items + 1)
        return sparse.coo_matrix((ones, positions), (self.user_num, self.item_num)).asformat(form)

    def history_item_matrix(self, max_history_len: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The random part of each history that RecBole takes, given the same seed and order of rows.

        Autoencoders ask for all of it, padded to the longest. They get nothing, and are fed batch by batch.
        """
        train = self._train
        width = min(max_history_len or 0, int(train.lengths.max()))
        rows = np.argsort(self._order, kind="stable")[torch.randperm(len(self._order)).numpy()]
        shuffled = Histories.group(
            train.users[rows], train.items[rows] + 1, train.ratings[rows], train.n_users
        )
        places = np.arange(len(rows)) - train.offsets[train.users]
        items = np.zeros((self.user_num, width), np.int64)
        items[train.users[places < width] + 1, places[places < width]] = shuffled.items[places < width]
        table = torch.from_numpy(items)
        return table, (table > 0).float(), (table > 0).sum(1)


def build_model(
    settings: Mapping[str, Any],
    sequential: bool,
    train: Histories,
    n_items: int,
    order: Indices,
    device: str = "cpu",
) -> Any:
    """An untrained module in evaluation mode. `order` places each row of `train` in RecBole's table."""
    name = settings["model"]
    kind = "sequential" if sequential else "general"
    # Importing any sequential model turns on torch's slow anomaly detection for the whole process.
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()):
        cls = getattr(importlib.import_module(f"recbole.model.{kind}_recommender.{name.lower()}"), name)
    if name == "NGCF":
        cls = _dropping_only_in_training(cls)
    # NeuMF would load further files with `torch.load`.
    config = _Settings(settings, device=device, use_pretrain=False)
    if name == "SimpleX":
        config.setdefault("dropout_prob", _SIMPLEX_DROPOUT)
    with (
        seeded(settings["seed"]),
        # Graph models fill a matrix through a method that SciPy no longer has.
        mock.patch.object(
            sparse.dok_matrix, "_update", lambda matrix, new: matrix._dict.update(new), create=True
        ),
        warnings.catch_warnings(action="ignore"),  # they build sparse tensors in deprecated ways
    ):
        return cls(config, _Interactions(settings, train, n_items, order)).to(device).eval()


def _dropping_only_in_training(ngcf: Any) -> Any:
    """In RecBole 1.2.0, each `forward` makes a new dropout from `message_dropout`, which ignores `eval`."""

    class NGCF(ngcf):  # type: ignore[misc]
        def __init__(self, config: _Settings, dataset: _Interactions) -> None:
            super().__init__(config, dataset)
            self._training_dropout = config["message_dropout"]

        def train(self, mode: bool = True) -> Any:
            self.message_dropout = self._training_dropout if mode else 0.0
            return super().train(mode)

    return NGCF


def filter_and_split(
    settings: Mapping[str, Any], tables: Mapping[str, "pd.DataFrame"]
) -> tuple[Any, list[Any]]:
    """RecBole's own filtering, numbering and split of the `inter` table, given any `item` table.

    Gives its dataset, and each split's values of the column `row`. All columns are numbers, and the IDs
    have no gaps, because under pandas 3 RecBole fails to fill those.
    """
    from recbole.data.dataset.dataset import Dataset
    from recbole.utils import FeatureSource, FeatureType

    class InMemory(Dataset):  # type: ignore[misc]
        def _load_data(self, *_: Any) -> None:
            self.inter_feat = tables["inter"]
            self.item_feat = tables.get("item")
            self.user_feat = None
            for field in self.inter_feat:
                is_id = field in (self.uid_field, self.iid_field, "row")
                self.field2type[field] = FeatureType.TOKEN if is_id else FeatureType.FLOAT
                self.field2source[field] = FeatureSource.INTERACTION
                self.field2seqlen[field] = 1
            self.field2source[self.iid_field] = (
                FeatureSource.ITEM_ID if "item" in tables else FeatureSource.INTERACTION
            )

        def _fill_nan(self) -> None:
            """There are none."""

    with seeded(settings["seed"]), warnings.catch_warnings(action="ignore"):
        dataset = InMemory(_Settings(settings, numerical_features=[]))
        return dataset, [part.inter_feat["row"].numpy() for part in dataset.build()]
