"""Whether two answers are the same, up to rounding."""

from typing import Any

import attrs
import numpy as np

_TOLERANCE = 1e-3


def alike(first: Any, second: Any) -> bool:
    if attrs.has(type(first)):
        return type(first) is type(second) and alike(
            attrs.astuple(first, recurse=False), attrs.astuple(second, recurse=False)
        )
    if isinstance(first, list | tuple) and not (first and isinstance(first[0], float)):
        return len(first) == len(second) and all(map(alike, first, second))
    if np.asarray(first).dtype.kind != "f" or second is None:
        return bool(np.array_equal(first, second))
    scale = np.abs(np.asarray(first)[np.isfinite(first)]).max(initial=0)
    return np.shape(first) == np.shape(second) and np.allclose(
        first, second, 0, _TOLERANCE * scale + 1e-9, equal_nan=True
    )


def require_alike(first: Any, second: Any, complaint: str) -> None:
    if not alike(first, second):
        raise AssertionError(complaint)
