"""How a table from the pipeline becomes a component's options, strictly."""

import math
import types
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs
import msgspec

from cfxkit.base.errors import InputError, suggest
from cfxkit.base.options import (
    REQUIRED,
    EmbedderName,
    Folder,
    Frame,
    MethodName,
    is_frame,
    resolve_model_name,
)

_T = TypeVar("_T")
_TYPE_NAMES = {
    int: "integer",
    float: "number",
    str: "string",
    bool: "boolean",
    Path: "path",
    Frame: "DataFrame",
    Folder: "folder",
    MethodName: "method name",
    EmbedderName: "model name",
}


class RecordedPath(str):
    """A path that a finished run was given. It need not exist any more."""


class Problems:
    """Collects what is wrong with a pipeline, so that all of it is reported at once."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, key: str, message: str) -> None:
        self.found.append(f"{key}: {message}")

    def raise_any(self, where: str) -> None:
        if len(self.found) == 1:
            raise InputError(f"{where}: {self.found[0]}")
        if self.found:
            raise InputError("\n  ".join([f"{where} has {len(self.found)} problems:", *self.found]))

    def check_keys(self, table: Mapping[str, Any], valid: list[str], key: str) -> None:
        for name in table:
            if name not in valid:
                self.add(join_key(key, name), f"unknown key. {suggest(str(name), valid)}")


def join_key(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def option_fields(cls: type) -> Iterator[tuple["attrs.Attribute[Any]", Any]]:
    """Each option with its type. Only attrs classes have any."""
    if not attrs.has(cls):
        return iter(())
    hints = typing.get_type_hints(cls)
    return (
        (field, hints.get(field.name, Any))
        for field in attrs.fields(cls)
        if field.init and field.metadata.get("option", True)
    )


def unreadable_options(cls: type) -> str | None:
    try:
        option_fields(cls)
    except Exception as error:
        return f"has an annotation that cannot be resolved: {error}"
    return None


def build(cls: type[_T], table: Mapping[str, Any], key: str, folder: Path, problems: Problems) -> _T | None:
    """An instance of the attrs class `cls`, or None after adding to `problems`. Paths start at `folder`."""
    before = len(problems.found)
    fields = list(option_fields(cls))
    problems.check_keys(table, [field.name for field, _ in fields], key)
    values = {}
    for field, hint in fields:
        name = join_key(key, field.name)
        if field.name in table:
            try:
                values[field.name] = _convert(table[field.name], hint, folder)
                if field.validator:
                    field.validator(None, field, values[field.name])
            except (ValueError, TypeError) as error:
                problems.add(name, str(error.args[0]))
        elif field.default is REQUIRED:
            doc = field.metadata.get("doc", "")
            problems.add(name, f"missing. {doc}".strip())
    if len(problems.found) == before:
        try:
            return cls(**values)
        except (ValueError, TypeError, FileNotFoundError) as error:
            problems.add(key, str(error))
    return None


def describe_type(hint: Any) -> str:
    """A type in the words of a TOML file."""
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin in (typing.Union, types.UnionType):
        return " or ".join(describe_type(member) for member in arguments if member is not types.NoneType)
    if origin in (list, tuple):
        return f"list of {describe_type(arguments[0])}"
    if origin is dict:
        return f"table of {describe_type(arguments[1])}"
    return _TYPE_NAMES.get(hint, str(hint))


def alternatives(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or the type itself."""
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def takes_path(hint: Any) -> bool:
    """Whether an option of this type may name a file or a folder."""
    members = alternatives(hint)
    return Path in members or Folder in members


def _check_path(path: Path, takes_file: bool, takes_folder: bool) -> None:
    if path.is_dir():
        if not takes_folder:
            raise ValueError(f"{path} is a folder, not a file.")
    elif path.is_file():
        if not takes_file:
            raise ValueError(f"{path} is not a folder.")
    else:
        wanted = "file" if takes_file else "folder"
        raise ValueError(f"no such {wanted}: {path}")


def _convert(value: Any, hint: Any, folder: Path) -> Any:
    members = alternatives(hint)
    if Frame in members and is_frame(value):
        return value
    if isinstance(value, RecordedPath):
        return folder / Path(value).expanduser()
    if takes_path(hint) and isinstance(value, str | Path):
        path = folder / Path(value).expanduser()
        _check_path(path, takes_file=Path in members, takes_folder=Folder in members)
        return path
    if EmbedderName in members and isinstance(value, str):
        return resolve_model_name(value, folder)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"expected a finite number, got {value}.")
    try:
        return msgspec.convert(value, hint, strict=True)
    except (msgspec.ValidationError, TypeError):
        choices = [
            name for member in members if typing.get_origin(member) is Literal for name in member.__args__
        ]
        if choices and isinstance(value, str):
            raise ValueError(f"unknown value {value!r}. {suggest(value, choices)}") from None
        raise ValueError(f"expected {describe_type(hint)}, got {value!r:.80}.") from None
