"""Finds the components of installed plugins, of files, and of Python objects."""

import functools
import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from importlib.metadata import Distribution, EntryPoint, entry_points, version
from pathlib import Path, PureWindowsPath
from types import ModuleType

import attrs
import pluggy
from attrs import frozen

from cfxkit.base.errors import InputError, suggest
from cfxkit.components import hooks
from cfxkit.components.hooks import KINDS, METRIC, metric_kind
from cfxkit.pipeline.plugin_files import class_in, load_file, split_reference


@frozen
class Registration:
    kind: str
    name: str
    cls: type
    package: str
    version: str = ""
    reference: str | None = None
    """`file.py:Class` as the pipeline wrote it."""


def require(versions: str) -> None:
    """Refuse to load a plugin on a cfxkit that does not match `versions`, such as ">=0.3"."""
    from packaging.specifiers import SpecifierSet

    installed = version("cfxkit")
    if not SpecifierSet(versions).contains(installed, prereleases=True):
        raise ImportError(f"it needs cfxkit{versions}, and this is cfxkit {installed}")


class Registry:
    """Entry points load one at a time, so that a broken plugin harms only pipelines that use it."""

    def __init__(self, points: Iterable[EntryPoint] | None = None) -> None:
        self.components: list[Registration] = []
        self.failures: list[str] = []
        self._files: dict[str, ModuleType] = {}
        checked_version = functools.cache(_checked_version)
        if points is None:
            points = entry_points(group="cfxkit")
        for point in sorted(points, key=lambda point: point.name):
            try:
                release = checked_version(point.dist) if point.dist else ""
                with redirect_stdout(sys.stderr):  # standard output is for results
                    self.add(point.load(), point.module.partition(".")[0], release)
            except (Exception, SystemExit) as error:
                self.failures.append(
                    f"The plugin {point.value} failed to load: {type(error).__name__}: {error}"
                )

    @classmethod
    def with_plugins(cls, plugins: Iterable[object]) -> "Registry":
        """The installed plugins, and these modules, objects or Python files."""
        registry = cls()
        for plugin in plugins:
            name = getattr(plugin, "__name__", type(plugin).__name__)
            try:
                if isinstance(plugin, str | os.PathLike):
                    name = Path(plugin).name
                    plugin = load_file(Path(plugin).absolute())
                    registry._files[name] = plugin
                registry.add(plugin, name)
            except (LookupError, TypeError, pluggy.PluginValidationError) as error:
                raise InputError(f"The plugin {name}: {error}") from None
        return registry

    def add(self, plugin: object, package: str, release: str = "") -> None:
        """Register a module or object that has hook implementations."""
        manager = pluggy.PluginManager("cfxkit")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        found = [
            Registration(kind, name, cls, package, release)
            for kind, definition in KINDS.items()
            for components in getattr(manager.hook, definition.hook)()
            for name, cls in components.items()
        ]
        for registration in found:
            if not isinstance(registration.cls, type):
                raise TypeError(f"the {registration.kind} {registration.name!r} is not a class")
        self.components += found

    def of_kind(self, kind: str) -> list[Registration]:
        """`kind` may be several, as "a or b"."""
        return [component for component in self.components if component.kind in kind.split(" or ")]

    def find(self, kind: str, name: str, folder: Path | None = None) -> Registration:
        """Raises LookupError with a message for the user.

        A file that `name` refers to is run only given the `folder` at which its path starts, or if it is one
        of the plugins. A run's folder may be someone else's, so the names in it get no `folder`.
        """
        if reference := split_reference(name):
            return self._from_file(kind, name, *reference, folder)
        matches = [component for component in self.of_kind(kind) if component.name == name]
        if len(matches) > 1:
            packages = " and ".join(match.package for match in matches)
            raise LookupError(f"{packages} each offer a {kind} named {name!r}. Uninstall or rename one.")
        if not matches:
            advice = suggest(name, (component.name for component in self.of_kind(kind)))
            raise LookupError(" ".join([f"unknown {kind} {name!r}.", advice, *self.failures]))
        return matches[0]

    def of_class(self, kind: str, cls: type) -> Registration:
        """As a plugin registered it, or else under its own name."""
        for known in self.of_kind(kind):
            if known.cls is cls:
                return known
        name = getattr(cls, "name", None)
        return Registration(
            metric_kind(cls) if kind == METRIC else kind,
            name if isinstance(name, str) else cls.__name__,
            cls,
            cls.__module__.partition(".")[0],
        )

    def _from_file(self, kind: str, name: str, file: str, cls: str, folder: Path | None) -> Registration:
        short = PureWindowsPath(file).name  # it reads both kinds of slash
        module = load_file(folder / Path(file).expanduser()) if folder else self._files.get(short)
        if module is None:
            raise LookupError(
                f"the {kind} comes from the file {short}, and a run's folder is never trusted to name code. "
                f"Give the file with --plugin, or in plugins=[...]."
            )
        return attrs.evolve(self.of_class(kind, class_in(module, cls)), package=short, reference=name)


def _checked_version(distribution: Distribution) -> str:
    """Its needs are checked before it is imported, as an import would fail less clearly."""
    metadata = distribution.metadata
    for need in metadata.get_all("Requires-Dist") or ():
        if need.lower().startswith("cfxkit"):  # only then is the parser worth its import
            _check_requirement(need)
    return metadata["Version"]


def _check_requirement(text: str) -> None:
    from packaging.requirements import Requirement

    requirement = Requirement(text)
    applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
    if requirement.name.lower() == "cfxkit" and applies:
        require(str(requirement.specifier))
