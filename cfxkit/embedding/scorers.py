"""What an embedding model must supply, for a dot product and for any torch module with embedding tables."""

import threading
from collections.abc import Mapping
from typing import Protocol, cast

import attrs
import torch
from attrs import field, frozen
from torch import Tensor


@frozen(eq=False)
class DotProduct:
    user_vectors: Tensor
    item_vectors: Tensor

    def with_user_vectors(self, vectors: Tensor) -> "DotProduct":
        return DotProduct(vectors, self.item_vectors)

    def scores(self, vectors: Tensor, items: Tensor | None = None) -> Tensor:
        if items is None:
            return vectors @ self.item_vectors.T.to(vectors.dtype)
        return self.user_jacobian(vectors, items)[0]

    def user_jacobian(self, vectors: Tensor, items: Tensor | None = None) -> tuple[Tensor, Tensor]:
        others = self.item_vectors[None] if items is None else self.item_vectors[items]
        jacobian = others.to(vectors.dtype).mT.expand(len(vectors), -1, -1)
        return (vectors[:, None] @ jacobian)[:, 0], jacobian

    def item_jacobian(self, vectors: Tensor, users: Tensor) -> Tensor:
        return self.user_vectors[users].to(vectors.dtype).mT


@frozen(eq=False)
class ModuleScorer:
    """A vector is a user's or an item's rows of the module's tables, side by side.

    Each pair is given table rows of its own, so the gradient of the scores' sum is every pair's gradient.
    """

    module: torch.nn.Module
    """`module(users, items)` gives one score for each pair of row numbers."""
    user_tables: Mapping[str, Tensor]
    item_tables: Mapping[str, Tensor]
    user_vectors: Tensor
    item_vectors: Tensor
    # `functional_call` swaps the module's parameters while it runs.
    _lock: threading.Lock = field(factory=threading.Lock)

    def with_user_vectors(self, vectors: Tensor) -> "ModuleScorer":
        return attrs.evolve(self, user_vectors=vectors)

    def scores(self, vectors: Tensor, items: Tensor | None = None) -> Tensor:
        return self._pairs(*self._for_users(vectors, items))

    def user_jacobian(self, vectors: Tensor, items: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._differentiate(*self._for_users(vectors, items), by=0)

    def item_jacobian(self, vectors: Tensor, users: Tensor) -> Tensor:
        items = vectors[:, None].expand(-1, users.shape[1], -1)
        return self._differentiate(self.user_vectors[users].to(vectors.dtype), items, by=1)[1]

    def _for_users(self, vectors: Tensor, items: Tensor | None) -> tuple[Tensor, Tensor]:
        others = self.item_vectors.expand(len(vectors), -1, -1) if items is None else self.item_vectors[items]
        return vectors[:, None].expand(-1, others.shape[1], -1), others.to(vectors.dtype)

    def _differentiate(self, users: Tensor, items: Tensor, by: int) -> tuple[Tensor, Tensor]:
        def total(users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
            scores = self._pairs(users, items)
            return scores.sum(), scores

        gradients, scores = torch.func.grad(total, by, has_aux=True)(users.contiguous(), items.contiguous())
        return scores, gradients.mT

    def _pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """From vectors [B, n, D] to scores [B, n]."""
        tables = {}
        for vectors, side_tables in ((users, self.user_tables), (items, self.item_tables)):
            widths = [table[0].numel() for table in side_tables.values()]
            parts = torch.split(vectors.flatten(0, 1), widths, 1)
            for (name, table), part in zip(side_tables.items(), parts, strict=True):
                tables[name] = part.reshape(-1, *table.shape[1:]).to(table.dtype)
        rows = torch.arange(users.shape[0] * users.shape[1])
        with self._lock:
            scores = cast(Tensor, torch.func.functional_call(self.module, tables, (rows, rows)))
        return scores.reshape(users.shape[:2]).to(users.dtype)


class Scorer(Protocol):
    """A score as a function of a user's and an item's vector. B is a batch, D the vectors' width."""

    @property
    def user_vectors(self) -> Tensor:
        """[users, D]"""

    @property
    def item_vectors(self) -> Tensor:
        """[items, D]"""

    def with_user_vectors(self, vectors: Tensor) -> "Scorer":
        """The same scorer with these [users, D] in place of its own."""

    def scores(self, vectors: Tensor, items: Tensor | None = None) -> Tensor:
        """[B, n] scores of user vectors [B, D] for `items` [B, n], or for every item."""

    def user_jacobian(self, vectors: Tensor, items: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Those scores, and their derivatives [B, D, n] by the user's vector."""

    def item_jacobian(self, vectors: Tensor, users: Tensor) -> Tensor:
        """[B, D, n] derivatives of the scores of item vectors [B, D] for `users` [B, n]."""
