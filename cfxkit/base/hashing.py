"""Fingerprints, which are hashes of what a thing holds, and the random seeds that are derived by hashing."""

import datetime
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from cfxkit.base.errors import InputError
from cfxkit.base.options import is_frame


class PartialFingerprint(str):
    """A hash that leaves out something which could not be identified. Nothing is cached under one."""


def fingerprint(*parts: Any) -> str:
    """A hash of JSON-like values, in which files, arrays and DataFrames count by what they hold.

    Raises TypeError for any other value. A hash that is made from a partial one is partial too.
    """
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True, default=content_hash).encode()).hexdigest()
    return PartialFingerprint(digest) if is_partial(parts) else digest


def is_partial(value: Any) -> bool:
    """Whether it is, or holds, a `PartialFingerprint`."""
    if isinstance(value, dict):
        return any(map(is_partial, value.values()))
    if isinstance(value, list | tuple):
        return any(map(is_partial, value))
    return isinstance(value, PartialFingerprint)


def content_hash(value: Any) -> str:
    if isinstance(value, Path):
        return _path_hash(value)
    if is_frame(value):
        return _frame_hash(value)
    if isinstance(value, datetime.date | datetime.time):
        return repr(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        layout = repr((value.dtype.descr, value.shape))
        return hashlib.sha256(layout.encode() + value.tobytes()).hexdigest()
    raise TypeError(f"a {type(value).__name__} has no fingerprint")


def _path_hash(path: Path) -> str:
    if path.is_dir():
        return fingerprint({file.name: file for file in path.iterdir() if file.is_file()})
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _frame_hash(frame: Any) -> str:
    from pandas.util import hash_pandas_object

    try:
        rows = hash_pandas_object(frame)
    except TypeError:  # cells that hold lists
        rows = hash_pandas_object(frame.astype(str))
    layout = repr((list(frame.columns), frame.index.names, list(frame.dtypes)))
    return hashlib.sha256(layout.encode() + rows.to_numpy().tobytes()).hexdigest()


def derive_seed(seed: int, *purpose: str | int) -> int:
    """A seed that depends on `seed` and `purpose` alone, so never on what ran before."""
    return int.from_bytes(hashlib.sha256(repr((seed, *map(str, purpose))).encode()).digest()[:7])
