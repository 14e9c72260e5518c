"""Finds the components of installed plugins."""

from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points

import attrs
import pluggy
from attrs import frozen

from cfxkit import hooks
from cfxkit.errors import suggest


@frozen
class Registration:
    kind: str
    name: str
    cls: type
    package: str


class Registry:
    """Entry points load one at a time, so that a broken plugin harms only pipelines that use it."""

    def __init__(self, points: Iterable[EntryPoint] | None = None) -> None:
        self.components: list[Registration] = []
        self.failures: list[str] = []
        for point in sorted(entry_points(group="cfxkit") if points is None else points, key=lambda p: p.name):
            try:
                self.add(point.load(), point.module.partition(".")[0])
            except (Exception, SystemExit) as error:
                self.failures.append(
                    f"The plugin {point.value} failed to load: {type(error).__name__}: {error}"
                )

    @classmethod
    def with_plugins(cls, plugins: Iterable[object]) -> "Registry":
        """The installed plugins, and these modules or objects."""
        registry = cls()
        for plugin in plugins:
            registry.add(plugin, getattr(plugin, "__name__", type(plugin).__name__))
        return registry

    def add(self, plugin: object, package: str) -> None:
        """Register a module or object that has hook implementations."""
        manager = pluggy.PluginManager("cfxkit")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        found = [
            Registration(kind, name, cls, package)
            for kind, hook in hooks.KINDS.items()
            for components in getattr(manager.hook, hook)()
            for name, cls in components.items()
        ]
        for registration in found:
            if not (isinstance(registration.cls, type) and attrs.has(registration.cls)):
                raise TypeError(f"the {registration.kind} {registration.name!r} is not an attrs class")
        self.components += found

    def of_kind(self, kind: str) -> list[Registration]:
        """`kind` may be several, as "a or b"."""
        return [component for component in self.components if component.kind in kind.split(" or ")]

    def find(self, kind: str, name: str) -> Registration:
        """Raises LookupError with a message for the user."""
        matches = [component for component in self.of_kind(kind) if component.name == name]
        if len(matches) > 1:
            packages = " and ".join(match.package for match in matches)
            raise LookupError(f"{packages} each offer a {kind} named {name!r}. Uninstall or rename one.")
        if not matches:
            advice = suggest(name, (component.name for component in self.of_kind(kind)))
            raise LookupError(" ".join([f"unknown {kind} {name!r}.", advice, *self.failures]))
        return matches[0]
