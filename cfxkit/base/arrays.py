"""Array types, and batching of rows that differ in length."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

_FEW = 32
_Scalar = TypeVar("_Scalar", bound=np.generic)


def spans(count: int, size: int) -> Iterator[slice]:
    """Consecutive slices of `size` rows, and at least one, that cover `count` rows."""
    size = max(1, size)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def by_length(lengths: Sequence[int] | Indices, cells: int) -> Iterator[Indices]:
    """Positions in groups of similar length, each at most `cells` big once padded, or a single row.

    One very long row is thus never what the others are padded to.
    """
    order = np.argsort(lengths, kind="stable")
    ordered = np.maximum(np.asarray(lengths)[order], 1)
    start = 0
    while start < len(order):
        ahead = ordered[start : start + cells]
        size = max(1, int(np.searchsorted(ahead * np.arange(1, len(ahead) + 1), cells, side="right")))
        yield order[start : start + size]
        start += size


def pad(rows: Sequence[NDArray[_Scalar]], fill: float = 0) -> NDArray[_Scalar]:
    """Stack arrays of shape [..., n] with varying n into [len(rows), ..., longest n]."""
    shape = (len(rows), *rows[0].shape[:-1], max(row.shape[-1] for row in rows))
    padded = np.full(shape, fill, dtype=rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[..., : row.shape[-1]] = row
    return padded


def among(items: Indices, few: Sequence[int]) -> Mask:
    """`np.isin`, without the overhead that is most of its time on one user's history."""
    if len(few) > _FEW:
        return np.isin(items, few)
    return np.asarray(np.equal.outer(few, items).any(0))


def stable_order(keys: Indices) -> Indices:
    """A stable argsort of indices along the last axis. Sorting packed keys is several times faster."""
    shift = keys.shape[-1].bit_length()
    packed = (keys.astype(np.int64) << shift) | np.arange(keys.shape[-1])
    position_bits = (1 << shift) - 1
    order: Indices = np.sort(packed) & position_bits
    return order
