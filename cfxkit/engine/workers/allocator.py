"""Dask has glibc give a worker's memory back at once, which makes a training step three times slower."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_USUAL_MMAP_BYTES = 128 << 10
# As far as glibc raises them by itself when it is left alone.
_WHILE_WORKING = {_TRIM_THRESHOLD: 64 << 20, _MMAP_THRESHOLD: 32 << 20}


@contextmanager
def reusing_memory() -> Iterator[None]:
    """The worker may be someone else's, so its settings are put back."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdecimal() or platform.libc_ver()[0] != "glibc":
        yield
        return
    _set(_WHILE_WORKING)
    try:
        yield
    finally:
        _set({_TRIM_THRESHOLD: int(trim), _MMAP_THRESHOLD: _USUAL_MMAP_BYTES})


def _set(thresholds: dict[int, int]) -> None:
    for name, size in thresholds.items():
        ctypes.CDLL(None).mallopt(name, size)
