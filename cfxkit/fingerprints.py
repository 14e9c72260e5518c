"""Hashes of content: of files, tables and settings. They are the cache's keys."""

import datetime
import hashlib
import json
from pathlib import Path
from typing import Any

from cfxkit.config.options import is_frame
from cfxkit.errors import InputError


def fingerprint(*parts: Any) -> str:
    """A hash of JSON-like values, in which files and DataFrames count by what they hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=content_hash).encode()).hexdigest()


def content_hash(value: Any) -> str:
    if is_frame(value):
        from pandas.util import hash_pandas_object

        try:
            rows = hash_pandas_object(value)
        except TypeError:  # cells that hold lists
            rows = hash_pandas_object(value.astype(str))
        layout = repr((list(value.columns), value.index.names, list(value.dtypes)))
        return hashlib.sha256(layout.encode() + rows.to_numpy().tobytes()).hexdigest()
    if isinstance(value, Path) and value.is_dir():
        return fingerprint({file.name: file for file in value.iterdir() if file.is_file()})
    if isinstance(value, Path):
        try:
            with value.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"Cannot read {value}: {error.strerror}.") from None
    if isinstance(value, datetime.date | datetime.time):
        return repr(value)
    from cfxkit.code_fingerprints import Digest  # it hashes files and tables by this module

    return Digest().of(value)
