"""A first pipeline for a user's own file."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
from attrs import frozen

from cfxkit.base.errors import ColumnError, InputError
from cfxkit.data.dataset import Dataset
from cfxkit.data.prepare import prepare_log
from cfxkit.data.source import Log
from cfxkit.pipeline.restoring import make_component

# EASE is the more accurate, but its training grows with the cube of the catalogue.
_MOST_ITEMS_FOR_EASE = 12_000
_REST = """
[recommender]
use = "{recommender}"

[explain]
top = 10

# The few items of the history that most support each of a user's first recommendations.
[methods.because]
generator = "because"
"""


@frozen
class Starter:
    path: Path
    columns: Mapping[str, str | int]
    items: Path | None
    sizes: Mapping[str, int]
    dropped: Mapping[str, int]
    recommender: str


def write_starter(
    interactions: Path, items: Path | None, columns: Mapping[str, str | int], out: Path
) -> Starter:
    if os.path.lexists(out):
        raise InputError(f"{out} exists, and was left as it is. Choose another file with --out.")
    table = {"use": "table", "interactions": interactions, "columns": dict(columns), "items": items}
    source = make_component("dataset", table, where=str(interactions)).instance
    read = None
    beside = None if items else source.usual_items()
    if beside:
        with suppress(InputError):  # a file that is merely nearby may be no use
            read = _read(attrs.evolve(source, items=beside))
            items = beside
    log, data = read or _read(source)

    recommender = "ease" if data.n_items <= _MOST_ITEMS_FOR_EASE else "itemknn"
    lines = ["seed = 0", "", "[data]", f"interactions = {_toml(_path_as_written(out, interactions))}"]
    if items:
        lines.append(f"items = {_toml(_path_as_written(out, items))}")
    # The given columns include any role that is to have none.
    chosen = {**columns, **log.columns}
    pairs = ", ".join(f"{role} = {_toml(name)}" for role, name in chosen.items())
    lines.append(f"columns = {{ {pairs} }}")
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n" + _REST.format(recommender=recommender))
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    return Starter(out, log.columns, items, data.sizes(), data.dropped, recommender)


def _read(source: Any) -> tuple[Log, Dataset]:
    try:
        log = source.read()
    except ColumnError as error:
        if error.table != "interactions":
            raise
        flags = " and ".join(f"--{role}" for role in error.roles)
        advice = f"Give {flags}, by name or by position from 0."
        if "timestamp" in error.roles:
            advice += " With --timestamp none, the rows keep the order of the file."
        raise InputError(f"{error.cause} {advice}") from None
    return log, prepare_log(log, source)


def _path_as_written(pipeline: Path, path: Path) -> str:
    """Relative where the file lies under the pipeline's folder, so that the two can move together."""
    path = path.expanduser().absolute()
    folder = pipeline.absolute().parent
    if path.is_relative_to(folder):
        path = path.relative_to(folder)
    return path.as_posix()


def _toml(value: str | int) -> str:
    """One value. A TOML library writes whole files, without comments or a one-line table of columns."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
