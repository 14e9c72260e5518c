"""A RecBole module with the data that it reads. Its row r is the data's user or item r - 1."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from cfxkit import MODEL_FILE, Dataset, Floats, Indices, pack
from cfxkit_recbole.compat import build_model
from cfxkit_recbole.zoo.families import FAMILIES, Family


@frozen(eq=False)
class Trained:
    settings: Mapping[str, Any]
    data: Dataset
    module: Any
    device: str = "cpu"
    """Only a module in training is anywhere else."""

    @classmethod
    def of(
        cls,
        settings: Mapping[str, Any],
        data: Dataset,
        weights: Mapping[str, Floats] | None = None,
        device: str = "cpu",
    ) -> "Trained":
        """Without `weights`, as RecBole starts it; for EASE, that is already the fit."""
        family = FAMILIES[settings["model"]]
        if family == "linear" and weights:
            return cls(settings, data, SimpleNamespace(**weights))
        module = build_model(
            settings, family == "sequence", data.train, data.n_items, data.train_order, device
        )
        if weights:
            module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        trained = cls(settings, data, module.requires_grad_(False), device)
        if family == "autoencoder":
            module.get_rating_matrix = lambda rows: trained.bags(
                [data.train.of(row - 1) for row in rows.tolist()]
            )
        return trained

    @property
    def family(self) -> Family:
        return FAMILIES[self.settings["model"]]

    @property
    def weights(self) -> dict[str, Floats]:
        if self.family == "linear":
            return {"item_similarity": np.asarray(self.module.item_similarity, np.float32)}
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.module.state_dict().items()}

    def save(self, folder: Path) -> None:
        (folder / MODEL_FILE).write_bytes(pack({"settings": self.settings, **self.weights}))

    def bags(self, histories: Sequence[Indices]) -> Tensor:
        """[histories, 1 + items] of zeros and ones."""
        bags = np.zeros((len(histories), self.data.n_items + 1), np.float32)
        for bag, history in zip(bags, histories, strict=True):
            bag[history + 1] = 1
        return torch.from_numpy(bags).to(self.device)

    def windows(self, histories: Sequence[Indices]) -> Indices:
        """[histories, length]: each one's newest rows, then padding."""
        windows = np.zeros((len(histories), self.module.max_seq_length), np.int64)
        for window, history in zip(windows, histories, strict=True):
            newest = history[-len(window) :]
            window[: len(newest)] = newest + 1
        return windows

    def sequences(self, windows: Indices) -> dict[str, Tensor]:
        table = torch.from_numpy(windows)
        return {self.module.ITEM_SEQ: table, self.module.ITEM_SEQ_LEN: (table > 0).sum(1)}
