"""The weights of RecBole's NeuMF, with its logits and their derivatives in closed form.

RecBole's `forward` takes one row per user-item pair, and repeats each side's share of the first layer
for every pair. Here that share is computed once, and activations are [batch, width, pairs].
"""

from collections.abc import Mapping
from functools import cached_property

import torch
from attrs import evolve, frozen
from torch import Tensor

from cfxkit import Floats, Weights
from cfxkit_recbole.neumf.names import OUTPUT, SIDES, TOWERS, layer_name, table_name

State = Mapping[str, Tensor]
"""Weights under RecBole's parameter names."""


def through_relu(gradient: Tensor, activation: Tensor) -> Tensor:
    """`gradient` where `activation` is positive, else 0: one pass where a mask would take three."""
    passed: Tensor = torch.ops.aten.threshold_backward(gradient, activation, 0)
    return passed


@frozen(eq=False, slots=False)
class Network:
    """A vector is a GMF embedding followed by an MLP embedding. There is no padding row."""

    user_vectors: Tensor
    item_vectors: Tensor
    gmf: Tensor
    """[embedding] output weights of the GMF tower."""
    weights: tuple[Tensor, ...]
    """[out, in] for each hidden layer, then [1, in] for the MLP tower's share of the output layer."""
    biases: tuple[Tensor, ...]

    @classmethod
    def from_state(cls, state: State) -> "Network":
        users, items = (
            torch.cat([state[table_name(side, tower)] for tower in TOWERS], 1)[1:] for side in SIDES
        )
        layers = [name for name in map(layer_name, range(len(state))) if f"{name}.weight" in state]
        output = state[f"{OUTPUT}.weight"]
        embedding = users.shape[1] // 2
        weights = (*(state[f"{name}.weight"] for name in layers), output[:, embedding:])
        biases = tuple(state[f"{name}.bias"] for name in [*layers, OUTPUT])
        return cls(users, items, output[0, :embedding], weights, biases)

    @classmethod
    def from_arrays(cls, arrays: Weights) -> "Network":
        return cls.from_state({name: torch.from_numpy(array) for name, array in arrays.items()})

    def to_arrays(self) -> dict[str, Floats]:
        return {name: tensor.numpy() for name, tensor in self.to_state().items()}

    def to_state(self) -> dict[str, Tensor]:
        state = {f"{OUTPUT}.weight": torch.cat([self.gmf[None], self.weights[-1]], 1)}
        state[f"{OUTPUT}.bias"] = self.biases[-1]
        for depth, (weight, bias) in enumerate(zip(self.weights[:-1], self.biases, strict=False)):
            state |= {f"{layer_name(depth)}.weight": weight, f"{layer_name(depth)}.bias": bias}
        for side, vectors in zip(SIDES, (self.user_vectors, self.item_vectors), strict=True):
            for tower, table in zip(TOWERS, vectors.chunk(2, 1), strict=True):
                state[table_name(side, tower)] = torch.nn.functional.pad(table, (0, 0, 1, 0))
        return {name: tensor.contiguous() for name, tensor in state.items()}

    def to(self, device: str) -> "Network":
        return Network(
            self.user_vectors.to(device),
            self.item_vectors.to(device),
            self.gmf.to(device),
            tuple(weight.to(device) for weight in self.weights),
            tuple(bias.to(device) for bias in self.biases),
        )

    def with_user_vectors(self, vectors: Tensor) -> "Network":
        return evolve(self, user_vectors=vectors)

    def scores(self, vectors: Tensor, items: Tensor | None = None) -> Tensor:
        return self._forward(vectors, self._users_first_layer, self._item_side(items, vectors.dtype))[0]

    def user_jacobian(self, vectors: Tensor, items: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._jacobian(vectors, self._users_first_layer, self._item_side(items, vectors.dtype))

    def item_jacobian(self, vectors: Tensor, users: Tensor) -> Tensor:
        partners = _gather(self._user_terms, users, vectors.dtype)
        return self._jacobian(vectors, self._items_first_layer, partners)[1]

    @property
    def _users_first_layer(self) -> Tensor:
        return self.weights[0][:, : len(self.gmf)]

    @property
    def _items_first_layer(self) -> Tensor:
        return self.weights[0][:, len(self.gmf) :]

    def _terms(self, vectors: Tensor, first_layer: Tensor) -> Tensor:
        """[n, embedding + width]: what each vector brings to a pair, in the GMF and in the first layer."""
        gmf, mlp = vectors.chunk(2, 1)
        return torch.cat([gmf * self.gmf, torch.addmm(self.biases[0], mlp, first_layer.T)], 1)

    @cached_property
    def _user_terms(self) -> Tensor:
        return self._terms(self.user_vectors, self._users_first_layer)

    @cached_property
    def _item_terms(self) -> Tensor:
        return self._terms(self.item_vectors, self._items_first_layer)

    @cached_property
    def _catalogue_terms(self) -> Tensor:
        return self._item_terms.T.contiguous()[None]

    def _item_side(self, items: Tensor | None, dtype: torch.dtype) -> Tensor:
        return self._catalogue_terms.to(dtype) if items is None else _gather(self._item_terms, items, dtype)

    def _forward(self, vectors: Tensor, first_layer: Tensor, partners: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Logits [B, n] of vectors [B, D] with partners' terms [B or 1, :, n], and the activations."""
        embedding = len(self.gmf)
        gmf, mlp = vectors.chunk(2, 1)
        hidden = partners[:, embedding:] + (first_layer * mlp[:, None]).sum(2, keepdim=True)
        activations = []
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            activations.append(hidden.relu_())
            hidden = _times(weight, hidden).add_(bias[:, None])
        hidden.baddbmm_(gmf[:, None], partners[:, :embedding].expand(len(gmf), -1, -1))
        return hidden[:, 0], activations

    def _jacobian(self, vectors: Tensor, first_layer: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
        logits, activations = self._forward(vectors, first_layer, partners)
        gradient = self.weights[-1].T.to(logits.dtype)
        for weight, activation in zip([*self.weights[-2:0:-1], first_layer], activations[::-1], strict=True):
            gradient = _times(weight.T, through_relu(gradient, activation))
        return logits, torch.cat([partners[:, : len(self.gmf)].expand_as(gradient), gradient], 1)


def _gather(terms: Tensor, indices: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.nn.functional.embedding(indices, terms).mT.to(dtype, memory_format=torch.contiguous_format)


def _times(matrix: Tensor, batch: Tensor) -> Tensor:
    """One product per user, so that a user's numbers do not depend on who else is in the batch."""
    return torch.bmm(matrix.to(batch.dtype).expand(len(batch), -1, -1), batch)
