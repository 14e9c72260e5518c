"""Hashes of code, by its source files and by the versions of the libraries that it uses."""

import functools
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from typing import Any

from attrs import frozen

from cfxkit.base.hashing import fingerprint
from cfxkit.pipeline.import_times import changed_since_import, imported_before_cfxkit
from cfxkit.pipeline.sources import SCRIPTS, Sources, is_installed, locations, python_files


@functools.cache
def core_fingerprint() -> str:
    return source_fingerprint("cfxkit")


@functools.cache
def environment_fingerprint() -> str:
    """Of cfxkit's source, and of the versions of Python and of the libraries that cfxkit depends on."""
    return fingerprint(core_fingerprint(), sys.version_info[:2], _versions(_requirements("cfxkit")))


def source_fingerprint(package: str) -> str:
    """Of the Python files of a top-level package or module, wherever they lie."""
    return fingerprint(python_files(locations(package)))


@frozen
class Code:
    """What can be known of the code of a class."""

    fingerprint: str | None
    packages: list[str]
    """The top-level packages and modules that hold it, and that a worker may lack."""
    unknown: str | None = None
    """Why the fingerprint does not cover all of the code."""
    outdated: str | None = None
    """Why the code in memory may differ from the files."""

    @classmethod
    def of(cls, component_class: type, plugin: str | None = None) -> "Code":
        """`plugin` is the installed package that registered the class, which it may have made on the fly."""
        package = component_class.__module__.partition(".")[0] if _is_importable(component_class) else plugin
        if package is None:
            return cls(None, [], unknown="its class is defined in a notebook, script or function")
        if package == "cfxkit":  # its source is in every key
            return cls(component_class.__qualname__, [])
        sources = Sources.of(package)
        distributions = {name for library in sources.libraries for name in _distributions(library)}
        if package in sources.libraries:
            distributions |= {need for name in distributions for need in _requirements(name)}
        name = [component_class.__module__, component_class.__qualname__]
        digest = fingerprint(name, sources.files, _versions(distributions))
        unknown = sources.gaps[0] if sources.gaps else None
        return cls(digest, sorted(sources.files), unknown, _why_outdated(sources))


def _is_importable(cls: type) -> bool:
    found: Any = sys.modules.get(cls.__module__)
    if cls.__module__ in SCRIPTS or not getattr(found, "__file__", None):
        return False
    for name in cls.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is cls


def _why_outdated(sources: Sources) -> str | None:
    modules = sources.loaded_modules
    if changed := changed_since_import(sources.every_file, modules):
        return f"{changed[0].name} has changed since it was imported; restart Python"
    for name in imported_before_cfxkit(modules):
        if not is_installed(locations(name)):
            return f"{name} was imported before cfxkit, and may have changed since; import cfxkit first"
    return None


@functools.cache
def _distributions(package: str) -> list[str]:
    """Those that installed a top-level package. `metadata.packages_distributions` is far slower."""
    starts = (f"\n{package}/", f"\n{package}.")
    names = []
    for distribution in metadata.distributions():
        installed_files = "\n" + (distribution.read_text("RECORD") or "")
        if any(start in installed_files for start in starts):
            names.append(distribution.name)
    return names


def _requirements(distribution: str) -> list[str]:
    """The names of what it needs on this platform, without its extras."""
    from packaging.requirements import Requirement

    names = []
    for text in metadata.requires(distribution) or ():
        requirement = Requirement(text)
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            names.append(requirement.name)
    return names


def _versions(distributions: Iterable[str]) -> dict[str, str]:
    versions = {}
    for name in distributions:
        with suppress(metadata.PackageNotFoundError):  # it may have been installed without its dependencies
            versions[name] = metadata.version(name)
    return versions
