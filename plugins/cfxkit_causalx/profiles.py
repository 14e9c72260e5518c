"""Items as the reasons that were given for them in training."""

import functools
from typing import Any

import numpy as np
from attrs import frozen
from scipy import sparse

from cfxkit import Dataset, Floats, Indices, ReasonPool


@frozen(eq=False)
class ItemProfiles:
    typical: Any
    """Sparse [items, reasons], with rows of unit length: the square root of the count."""
    distinctive: Any
    """The same, after weighing each reason by the log of how few items have it."""
    centred: Floats
    """[reasons, width]: embeddings less what all reasons share, of unit length."""

    def meaning(self, items: Indices) -> Floats:
        """[items, width]: the direction of each one's reasons; zero for an item without any."""
        return unit_rows(self.distinctive[items] @ self.centred)


@functools.lru_cache(maxsize=2)
def item_profiles(pool: ReasonPool, data: Dataset) -> ItemProfiles:
    rows, reasons = pool.pairs
    shape = (data.n_items, len(pool))
    roots = sparse.csr_array(
        (np.ones(len(rows), np.float32), (data.train.items[rows], reasons)), shape
    ).sqrt()
    rarity = np.log((1 + data.n_items) / np.bincount(roots.indices, minlength=len(pool))).astype(np.float32)
    return ItemProfiles(
        _unit_sparse(roots),
        _unit_sparse(roots.multiply(rarity)),
        unit_rows(pool.vectors - pool.vectors.mean(0)),
    )


def unit_rows(vectors: Floats) -> Floats:
    units: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
    return units


def _unit_sparse(matrix: Any) -> Any:
    return matrix.multiply(1 / np.sqrt(matrix.power(2).sum(1)).clip(1e-9)[:, None]).tocsr()
