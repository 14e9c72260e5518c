"""Hashes of code, and of live objects, so that editing a component invalidates what it produced."""

import copyreg
import dis
import functools
import hashlib
import importlib.util
import io
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from cfxkit.config.options import is_frame
from cfxkit.fingerprints import content_hash, fingerprint

_ATOMS = (str, bytes, int, float, complex, type(None), type(...))
# What Python and attrs keep in a class, none of which its author wrote.
_BOOKKEEPING = ("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl", "__annotat")
_FIRST_SEEN: dict[str, tuple[object, str]] = {}


@functools.cache
def core_fingerprint() -> str:
    return source_fingerprint("cfxkit")


def source_fingerprint(package: str) -> str:
    """Of the Python files of a top-level package or module, wherever they lie."""
    return fingerprint(_source_files(package))


def _as_running(package: str) -> str:
    """Its source, and that of any of its modules which was edited but not reloaded.

    Without the latter, what the old code gives would be cached as the new code's.
    """
    outdated = {}
    for name, module in list(sys.modules.items()):
        if (
            name.partition(".")[0] == package
            and (file := getattr(module, "__file__", None))
            and Path(file).exists()
        ):
            source, spec = content_hash(Path(file)), getattr(module, "__spec__", None) or module
            if name not in _FIRST_SEEN or _FIRST_SEEN[name][0] is not spec:  # a reload makes a new one
                _FIRST_SEEN[name] = spec, source
            elif _FIRST_SEEN[name][1] != source:
                outdated[name] = _FIRST_SEEN[name][1]
    return fingerprint(source_fingerprint(package), outdated)


def _is_installed(package: str) -> bool:
    """Whether it lies among the environment's libraries, where nobody edits it."""
    libraries = {"site-packages", "dist-packages"}
    return all(
        libraries & set(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib"))
        for path in _locations(package)
    )


class Digest:
    """Hashes any value by what it holds.

    Code that can be imported counts by its package's source, or by its name if it is a library. Code of
    a notebook, a script or a function counts by its instructions and by every value that they refer to.
    """

    def __init__(self) -> None:
        self.packages: dict[str, str] = {}
        """The fingerprints of the top-level packages met so far."""
        self._known: dict[int, tuple[Any, str]] = {}

    def of_class(self, cls: type) -> str:
        """Also covers the code in memory, which an edit without a reload leaves unlike that on disk."""
        if not _is_importable(cls):
            return self.of(cls)
        loaded = [
            [name, part]
            for name, value in sorted(vars(sys.modules[cls.__module__]).items())
            for part in self._loaded(name, value, cls.__module__)
        ]
        return self.of([cls, _as_running(cls.__module__.partition(".")[0]), loaded])

    def of(self, value: Any) -> str:
        if type(value) in _ATOMS or type(value) is bool:
            return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()
        if id(value) not in self._known:
            self._known[id(value)] = value, "cycle"
            try:
                parts = [type(value).__qualname__, *map(self.of, self._parts(value))]
            except Exception:  # what cannot be looked into may have changed
                parts = [secrets.token_hex()]
            self._known[id(value)] = value, self.of(" ".join(parts))
        return self._known[id(value)][1]

    def _loaded(self, name: str, value: Any, module: str) -> Iterator[Any]:
        if isinstance(value, FunctionType) and value.__module__ == module:
            yield value.__code__
        elif isinstance(value, type) and value.__module__ == module:
            written = (own for key, own in vars(value).items() if _is_authored(key, own))
            members = (getattr(own, "__wrapped__", getattr(own, "fget", own)) for own in written)
            yield from (own.__code__ for own in members if isinstance(own, FunctionType))
        elif isinstance(value, ModuleType | FunctionType | type) or (
            name.isupper() and type(value) in _ATOMS
        ):
            yield value

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value))
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, ModuleType):
            return [self._package(value.__name__)]
        if isinstance(value, FunctionType | type) and _is_importable(value):
            return [value.__qualname__, self._package(value.__module__)]
        if isinstance(value, type):
            members = {name: own for name, own in vars(value).items() if _is_authored(name, own)}
            return [value.__qualname__, value.__bases__, members]
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            named = {name: value.__globals__.get(name) for name in _operands(value.__code__, "LOAD_GLOBAL")}
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, named]
        if isinstance(value, CodeType):
            imported = [self._package(name) for name in _operands(value, "IMPORT_NAME") if name]
            return [value.co_code, value.co_consts, value.co_names, imported]
        return self._state(value)

    def _state(self, value: Any) -> list[Any]:
        if isinstance(value, property | functools.cached_property):
            return [getattr(value, "fget", None) or value.func]  # type: ignore[union-attr]
        if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
            return [value.__wrapped__]
        if isinstance(value, io.IOBase) or type(value).__module__ == "_thread":
            return []
        if is_frame(value):
            return [content_hash(value)]
        if type(value).__module__.startswith("torch") and hasattr(value, "to_dense"):
            return [value.detach().cpu().to_dense().double().numpy()]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, Mapping) and not hasattr(value, "__dict__"):
            return list(value.items())
        if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, ModuleType | type | None):
            return [value.__module__, value.__qualname__]
        reduce = copyreg.dispatch_table.get(type(value))
        recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return [recipe]
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def _package(self, module: str) -> str:
        package = module.partition(".")[0]
        if package not in self.packages:
            own = package != "cfxkit" and not _is_installed(package)  # cfxkit's source is in every key
            self.packages[package] = _as_running(package) if own else ""
        return f"{module} {self.packages[package]}"


def _is_importable(value: Any) -> bool:
    module, path = sys.modules.get(value.__module__), value.__qualname__.split(".")
    found = functools.reduce(lambda owner, name: getattr(owner, name, None), path, module)
    return value.__module__ == "builtins" or (found is value and value.__module__ != "__main__")


def _is_authored(name: str, member: Any) -> bool:
    if isinstance(member, FunctionType):
        # attrs writes a number that differs in each process into its `__hash__`.
        return not member.__code__.co_filename.startswith("<attrs") and member.__module__ != "attr._make"
    return not name.startswith((*_BOOKKEEPING, "__attrs_", "__dataclass_")) and not hasattr(
        member, "__objclass__"
    )


def _operands(code: CodeType, operation: str) -> list[str]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == operation]
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*own, *(name for nested in inner for name in _operands(nested, operation))]


def _locations(package: str) -> list[Path]:
    if module := sys.modules.get(package):
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    else:
        spec = importlib.util.find_spec(package)
        places = (spec.submodule_search_locations or [spec.has_location and spec.origin]) if spec else []
    return [Path(place) for place in places if place]


def _source_files(package: str) -> list[Path]:
    places = (place for place in _locations(package) if place.exists())
    return [file for place in places for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]
