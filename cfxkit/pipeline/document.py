"""A pipeline as written: a TOML file or a mapping, with overrides applied."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cfxkit.base.errors import InputError

_MOST_BYTES = 16 << 20


def read_document(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES >> 20} MB, the limit for a pipeline file.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the pipeline file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML requires. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        has_bad_escape = "\\" in str(error) or "hex" in str(error)
        hint = " Write Windows paths in single quotes." if has_bad_escape else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None


def parse_override(text: str) -> tuple[str, Any]:
    """`key=value` from the command line. A value that is not TOML is a string."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: expected key=value, such as methods.accent.generator.k=3.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value.strip()


def overridden(document: Mapping[str, Any], overrides: Mapping[str, Any]) -> Mapping[str, Any]:
    """A copy of `document` with each dotted key set."""
    for key, value in overrides.items():
        document = _set(document, _steps(key), value, key)
    return document


def _steps(key: str) -> list[str]:
    try:
        nested: Any = tomllib.loads(f"{key} = 0")
    except tomllib.TOMLDecodeError:
        raise InputError(f"Cannot set {key!r}: that is not a dotted key.") from None
    steps = []
    while isinstance(nested, dict) and nested:
        step, nested = nested.popitem()
        steps.append(step)
    return steps


def _set(node: Any, steps: list[str], value: Any, key: str) -> Any:
    if not steps:
        return value
    step, *rest = steps
    if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
        entries = list(node)
        entries[int(step)] = _set(node[int(step)], rest, value, key)
        return entries
    if isinstance(node, str | type):
        node = {"use": node}
    if not isinstance(node, Mapping):
        raise InputError(f"Cannot set {key!r}: there is no table or list entry for {step!r}.")
    return {**node, step: _set(node.get(step, {}), rest, value, key)}
