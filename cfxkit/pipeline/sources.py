"""Finds all that a module could import, by reading its source and without running any of it."""

import ast
import functools
import importlib.util
import re
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

from attrs import Factory, define, frozen

SCRIPTS = {"__main__", "__mp_main__"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_CODE_LOADERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module", "exec"}
# As `ast.unparse` writes import_module("package") and import_module(f"package.{module}").
_NAMED_IMPORT = re.compile(r"(importlib\.)?import_module\(f?'(?P<package>\w+)(\.|'\))")
_FILE_NAME = re.compile(r"[\w ./-]{1,60}\.[A-Za-z]\w{0,11}")


@define
class Sources:
    """A top-level module or package, with the user's own code that it imports, however indirectly."""

    files: dict[str, list[Path]] = Factory(dict)
    """By top-level module or package, its code and the data files that it names."""
    libraries: set[str] = Factory(set)
    """The installed packages that it imports."""
    gaps: list[str] = Factory(list)
    """Why there may be more code than was found."""

    @classmethod
    def of(cls, package: str) -> "Sources":
        sources = cls()
        sources._add(package, locations(package))
        return sources

    @property
    def every_file(self) -> list[Path]:
        return [file for files in self.files.values() for file in files]

    @property
    def loaded_modules(self) -> list[str]:
        return [name for name in list(sys.modules) if name.partition(".")[0] in self.files]

    def _add(self, package: str, places: list[Path]) -> None:
        known = self.files.setdefault(package, [])
        new_files = [file for file in python_files(places) if file not in known]
        known += new_files
        if is_installed(places):  # it declares what it needs
            self.libraries.add(package)
            return
        for file in new_files:
            mentions = _mentions(file.read_bytes())
            if mentions.loads_code:
                self.gaps.append(f"{file.name} loads code that it does not name in an import")
            for name in mentions.imports:
                self._follow(name, file)
            if file in places:  # a lone module, which often reads its settings from a file
                known += _existing_files(mentions.file_names, file.parent)

    def _follow(self, name: str, importer: Path) -> None:
        if name in SCRIPTS:
            self.gaps.append(f"{importer.name} imports from the running script")
            return
        places = locations(name)
        if name == "cfxkit" or (name in sys.stdlib_module_names and is_installed(places)):
            return
        if not places:
            self.gaps.append(f"{importer.name} imports {name}, which cannot be found")
        elif is_installed(places):
            self.libraries.add(name)
        else:
            self._add(name, places)
            # Another plugin file's module of the same name may have taken this one's place since.
            neighbour = PathFinder.find_spec(name, [str(importer.parent)])
            if neighbour and neighbour.origin:
                self._add(name, [Path(neighbour.origin)])


def locations(package: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package."""
    if module := sys.modules.get(package):
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    elif spec := importlib.util.find_spec(package):
        file = spec.origin if spec.has_location else None
        places = spec.submodule_search_locations or [file]
    else:
        places = []
    return [Path(place) for place in places if place]


def python_files(places: list[Path]) -> list[Path]:
    files = []
    for place in places:
        files += sorted(place.rglob("*.py")) if place.is_dir() else [place]
    return [file for file in files if file.is_file()]


def is_installed(places: list[Path]) -> bool:
    """Whether they lie among the environment's libraries."""
    standard = sysconfig.get_path("stdlib")
    return all(_LIBRARY_FOLDERS & set(place.parts) or place.is_relative_to(standard) for place in places)


def user_packages() -> list[str]:
    """The imported top-level modules and packages that are not among the environment's libraries."""
    packages = []
    for name, module in list(sys.modules.items()):
        if "." not in name and name not in SCRIPTS:
            file = getattr(module, "__file__", None)
            if isinstance(file, str) and not is_installed([Path(file)]):
                packages.append(name)
    return packages


@frozen
class _Mentions:
    imports: list[str]
    file_names: list[str]
    loads_code: bool


@functools.cache
def _mentions(source: bytes) -> _Mentions:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled extension, or a file that cannot be imported
        return _Mentions([], [], False)
    imports = set()
    texts = set()
    loads_code = False
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imports.add(node.module)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.add(node.value)
        elif isinstance(node, ast.Call) and _called_name(node) in _CODE_LOADERS:
            named = _NAMED_IMPORT.match(ast.unparse(node))
            if named:
                imports.add(named["package"])
            else:
                loads_code = True
    packages = sorted({name.partition(".")[0] for name in imports})
    return _Mentions(packages, sorted(filter(_FILE_NAME.fullmatch, texts)), loads_code)


def _called_name(call: ast.Call) -> str | None:
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else None


def _existing_files(names: list[str], folder: Path) -> list[Path]:
    paths = dict.fromkeys(start / name for name in names for start in (folder, Path.cwd()))
    return [path for path in paths if path.is_file()]
