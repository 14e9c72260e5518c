"""A trained NeuMF."""

from pathlib import Path

import torch
from attrs import frozen

from cfxkit import Dataset
from cfxkit.embedding import EmbeddingModel
from cfxkit_recbole.descent import Recipe
from cfxkit_recbole.network import Network
from cfxkit_recbole.neumf import NeuMF
from cfxkit_recbole.storage import read_state, write_state

FILE_NAME = "model.safetensors"


@frozen(eq=False, slots=False)
class NeuMFModel(EmbeddingModel):
    network: Network
    options: NeuMF

    @classmethod
    def of(cls, network: Network, options: NeuMF, data: Dataset) -> "NeuMFModel":
        return cls(network, Recipe.of(options, data).objective, data, network, options)

    @classmethod
    def read(cls, path: Path, options: NeuMF, data: Dataset) -> "NeuMFModel":
        state = {name: torch.from_numpy(array) for name, array in read_state(path, options, data).items()}
        return cls.of(Network.from_state(state), options, data)

    def save(self, folder: Path) -> None:
        state = {name: tensor.numpy() for name, tensor in self.network.to_state().items()}
        write_state(folder / FILE_NAME, state, self.options, self.data)
