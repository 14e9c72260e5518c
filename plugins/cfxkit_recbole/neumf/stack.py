"""Several copies of one NeuMF that learn side by side.

A step of so small a model is mostly overhead. Stacking shares it, and the gradient written out saves
autograd's copies. Shapes: R copies, P interactions in a batch, m items for each, d the embedding width.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import embedding_bag

from cfxkit import Floats, Indices, stable_order
from cfxkit_recbole.neumf.network import Network, through_relu


@frozen(eq=False)
class Batch:
    """Rows for C of the copies."""

    users: Indices
    """[P]"""
    items: Indices
    """[m, P]: the interactions' items, then any negatives."""
    targets: Floats
    """[m, P], or [m, 1] where they are the same for every interaction."""
    weights: Floats
    """[C, P]: each row's weight in each copy's loss."""


LossSlope = Callable[[Tensor, Tensor], Tensor]
"""From logits and targets to the derivative of each row's loss by its logit. May overwrite the logits."""


class _Parts:
    """Views [R, ...] of one flat tensor, so that the optimiser and averaging see a single one."""

    def __init__(self, flat: Tensor, shapes: list[torch.Size]) -> None:
        pieces = flat.split_with_sizes([shape.numel() for shape in shapes])
        views = [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        self.user_gmf, self.user_mlp, self.item_gmf, self.item_mlp, self.gmf, *layers = views
        self.weights = layers[: len(layers) // 2]
        self.biases = layers[len(layers) // 2 :]


class _Lookup:
    """n rows of each copy's table, and the sums that carry gradients back to the table."""

    def __init__(self, rows: Indices, sharing: list[int], size: int, device: str) -> None:
        """`rows` [batches, n] are read by `sharing` copies each, from tables of `size` rows."""
        self._copies = sum(sharing)
        n = rows.shape[1]
        order = stable_order(rows)
        counts = np.array([np.bincount(batch_rows, minlength=size) for batch_rows in rows])

        def flat(indices: Indices, stride: int) -> Tensor:
            by_copy = indices.astype(np.int32).repeat(sharing, axis=0)
            by_copy += np.arange(0, self._copies * stride, stride, dtype=np.int32)[:, None]
            return torch.from_numpy(by_copy.ravel()).to(device)

        self._rows = flat(rows, size)
        self._order = flat(order, n)
        self._starts = flat(counts.cumsum(1) - counts, n)

    def read(self, table: Tensor) -> Tensor:
        """[R, n, width] out of [R, size, width]."""
        return table.flatten(0, 1).index_select(0, self._rows).view(self._copies, -1, table.shape[2])

    def totals(self, values: Tensor) -> Tensor:
        """[R, size, width] sums of values [R, n, width]. `embedding_bag` is faster than `index_add`."""
        sums = embedding_bag(self._order, values.flatten(0, 1), self._starts, mode="sum")
        return sums.view(self._copies, -1, values.shape[2])


class Stack:
    def __init__(self, network: Network, copies: int, device: str = "cpu") -> None:
        self._device = device
        tables = [*network.user_vectors.chunk(2, 1), *network.item_vectors.chunk(2, 1)]
        tensors = [*tables, network.gmf[None], *network.weights, *(bias[:, None] for bias in network.biases)]
        starts = [tensor.expand(copies, -1, -1) for tensor in tensors]
        self._shapes = [start.shape for start in starts]
        self.values = torch.cat([start.flatten() for start in starts]).to(device)
        self.gradient = torch.zeros_like(self.values)
        self._value = _Parts(self.values, self._shapes)
        self._slope = _Parts(self.gradient, self._shapes)
        self.first_bias = len(self.values) - sum(bias.numel() for bias in self._value.biases)
        """Weight decay applies to the values before this index."""

    def networks(self, values: Tensor) -> list[Network]:
        """The copies that `values`, laid out like `self.values`, holds, on the CPU."""
        part = _Parts(values.cpu(), self._shapes)
        return [
            Network(
                torch.cat([part.user_gmf[copy], part.user_mlp[copy]], 1),
                torch.cat([part.item_gmf[copy], part.item_mlp[copy]], 1),
                part.gmf[copy, 0].clone(),
                tuple(weight[copy].clone() for weight in part.weights),
                tuple(bias[copy, :, 0].clone() for bias in part.biases),
            )
            for copy in range(len(part.gmf))
        ]

    def differentiate(self, batches: Sequence[Batch], loss_slope: LossSlope) -> None:
        """Set `gradient` to that of each copy's loss. The batches, of one size, serve the copies in turn."""
        value = self._value
        slope = self._slope
        sharing = [len(batch.weights) for batch in batches]
        m, p = batches[0].items.shape
        r, _, d = value.gmf.shape
        user_rows = np.array([batch.users for batch in batches])
        item_rows = np.array([batch.items.ravel() for batch in batches])
        users = _Lookup(user_rows, sharing, value.user_gmf.shape[1], self._device)
        items = _Lookup(item_rows, sharing, value.item_gmf.shape[1], self._device)
        targets = self._on_device(np.array([batch.targets for batch in batches]).repeat(sharing, axis=0))
        row_weights = self._on_device(np.concatenate([batch.weights for batch in batches])[:, None])
        from_user, from_item = value.weights[0].chunk(2, 2)

        def per_interaction(rows: Tensor) -> Tensor:
            return rows.view(r, m, p, -1).sum(1) if m > 1 else rows.view(r, p, -1)

        # Items repeat within a batch, so their share of the first layer is computed on the table.
        user_mlp = users.read(value.user_mlp)
        first = items.read(torch.baddbmm(value.biases[0].mT, value.item_mlp, from_item.mT))
        first.view(r, m, p, -1).add_(torch.bmm(user_mlp, from_user.mT)[:, None])
        hidden = first.mT  # [R, width, mP]
        activations = []
        for weight, bias in zip(value.weights[1:], value.biases[1:], strict=True):
            activations.append(hidden.relu_())
            hidden = torch.bmm(weight, hidden).add_(bias)
        user_gmf = users.read(value.user_gmf)
        item_gmf = items.read(value.item_gmf).view(r, m, p, d)
        products = item_gmf * user_gmf[:, None]
        logits = hidden.baddbmm_(value.gmf, products.view(r, m * p, d).mT)
        error = loss_slope(logits.view(r, m, p), targets).mul_(row_weights)

        delta = error.view(r, 1, m * p)
        torch.bmm(delta, products.view(r, m * p, d), out=slope.gmf)
        torch.mul(error[..., None], user_gmf[:, None], out=products)
        torch.mul(items.totals(products.view(r, m * p, d)), value.gmf, out=slope.item_gmf)
        torch.mul(
            users.totals(per_interaction(item_gmf.mul_(error[..., None]))), value.gmf, out=slope.user_gmf
        )

        for layer in range(len(activations), 0, -1):
            below = activations[layer - 1]
            weight = value.weights[layer]
            torch.bmm(delta, below.mT, out=slope.weights[layer])
            torch.sum(delta, 2, keepdim=True, out=slope.biases[layer])
            # The first layer's rows are contiguous, as the tables need; the later layers' columns are.
            delta = through_relu(
                torch.bmm(weight.mT, delta) if layer > 1 else torch.bmm(delta.mT, weight).mT, below
            )
        by_user = per_interaction(delta.mT)
        by_item = items.totals(delta.mT)
        torch.sum(by_user, 1, out=slope.biases[0][..., 0])
        torch.cat([by_user.mT @ user_mlp, by_item.mT @ value.item_mlp], 2, out=slope.weights[0])
        slope.user_mlp.copy_(users.totals(by_user @ from_user))
        torch.bmm(by_item, from_item, out=slope.item_mlp)

    def _on_device(self, array: Floats) -> Tensor:
        return torch.from_numpy(array).to(self._device)
