"""A component with its options set."""

import inspect
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from types import MemberDescriptorType
from typing import Any, Generic, TypeVar

import attrs
from attrs import frozen

from cfxkit.base.errors import ClusterError, ComponentError, InputError, is_full_disk
from cfxkit.base.hashing import PartialFingerprint, derive_seed, fingerprint
from cfxkit.base.options import EmbedderName, MethodName, is_frame
from cfxkit.components.context import Context
from cfxkit.components.hooks import base_of, implements
from cfxkit.data.dataset import Dataset
from cfxkit.llm.pretrained import Pretrained
from cfxkit.llm.settings import LLMSettings
from cfxkit.pipeline.code import Code
from cfxkit.pipeline.options import alternatives, option_fields
from cfxkit.pipeline.registry import Registration
from cfxkit.pipeline.sources import user_packages

_T = TypeVar("_T")


@frozen(eq=False, slots=False)
class Component(Generic[_T]):
    registration: Registration
    instance: _T
    llm: LLMSettings | None = None
    """For a component that asks one: the pipeline's, with the component's own changes."""
    on_offer: frozenset[str] = frozenset()
    """The capabilities of the pipeline's recommender."""
    alias: str | None = None
    """The `name` that the pipeline gave this use of it."""

    def member(self, name: str) -> Any:
        """The instance's member, or the default of its base class."""
        if hasattr(self.instance, name):
            return getattr(self.instance, name)
        default = getattr(self._base, name)
        return partial(default, self.instance) if callable(default) else default

    def implements(self, name: str) -> bool:
        """Whether it has the member in place of the default."""
        return implements(self.instance, self._base, name)

    @cached_property
    def _base(self) -> type:
        return base_of(self.registration.cls, self.registration.kind)

    @property
    def name(self) -> str:
        return self.registration.name

    @cached_property
    def options(self) -> dict[str, Any]:
        return {
            field.name: getattr(self.instance, field.name)
            for field, _ in option_fields(self.registration.cls)
        }

    @property
    def label(self) -> str:
        """What a metric's rows, or a cohort, are called."""
        is_metric = self.registration.kind.endswith("-metric")
        return self.alias or (is_metric and self.member("label")) or self.name

    @property
    def offers(self) -> frozenset[str]:
        return frozenset(self.member("offers"))

    @cached_property
    def needs(self) -> frozenset[str]:
        """The first of its choices that the recommender offers; failing that, the last."""
        choices = choices_of_needs(self.instance)
        return next((choice for choice in choices if choice <= self.on_offer), choices[-1])

    @property
    def depth(self) -> int:
        return int(self.member("depth"))

    @property
    def whole_run(self) -> bool:
        whole = self.member("whole_run")
        return whole in self.needs if isinstance(whole, str) else bool(whole)

    @cached_property
    def method_references(self) -> dict[str, str]:
        """By option, the other method that it names."""
        return self._options_of_type(MethodName)

    @cached_property
    def embedders(self) -> list[str]:
        return list(self._options_of_type(EmbedderName).values())

    def _options_of_type(self, wanted: Any) -> dict[str, str]:
        return {
            field.name: self.options[field.name]
            for field, hint in option_fields(self.registration.cls)
            if wanted in alternatives(hint) and self.options[field.name] is not None
        }

    def fingerprint(self, without: Collection[str] = (), data: Dataset | None = None) -> str:
        """Changes with the options, the files and models that they name, and the component's code.

        It is partial if the component cannot be identified. `data` is for a recommender's `identity`.
        """
        embedders = [Pretrained.locate(name).identity for name in self.embedders]
        llm = self.llm and [self.llm.identity(), self.llm.context_tokens]
        options = {name: value for name, value in self._option_fingerprints.items() if name not in without}
        settings = [
            self.registration.kind,
            self.name,
            self.alias,
            self.registration.version,
            options,
            embedders,
            llm,
        ]
        if self.why_unidentified(data):
            return PartialFingerprint(fingerprint(settings))
        with self.blamed():
            return fingerprint(settings, self._code.fingerprint, self._identity(data))

    def why_unidentified(self, data: Dataset | None = None) -> str | None:
        """Why its results cannot be cached, if they cannot."""
        if self._code.outdated:
            return self._code.outdated
        doubt = self._code.unknown or self._hidden_state
        return doubt if doubt and self._identity(data) is None else None

    @property
    def packages(self) -> list[str]:
        """Those that hold its code, and that a worker may lack."""
        if self._code.unknown or self._hidden_state:  # it may refer to any of them
            return sorted({*self._code.packages, *user_packages()} - {"cfxkit"})
        return self._code.packages

    def _identity(self, data: Dataset | None) -> Any:
        identity = self.member("identity") if self.implements("identity") else None
        if not callable(identity):
            return None
        with self.blamed():
            if not inspect.signature(identity).parameters:
                return identity()
            return None if data is None else identity(data)

    # These are taken once, as a component may change what it holds while it runs.
    @cached_property
    def _code(self) -> Code:
        installed_plugin = self.registration.package if self.registration.version else None
        return Code.of(self.registration.cls, installed_plugin)

    @cached_property
    def _option_fingerprints(self) -> dict[str, str | None]:
        return {name: _option_fingerprint(value) for name, value in self.options.items()}

    @cached_property
    def _hidden_state(self) -> str | None:
        for name, digest in self._option_fingerprints.items():
            if digest is None:
                return f"its option {name!r} is not a plain value"
        if set(_attribute_names(self.instance)) - self.options.keys():
            return "it holds more than its options, and has no identity"
        return None

    def bind(self, context: Context) -> Context:
        """The context as this component gets it: with its seed, its LLM and its capabilities."""
        seed = derive_seed(context.seed, self.registration.kind, self.name)
        return attrs.evolve(context, seed=seed, granted=self.needs, llm_settings=self.llm)

    def describe(self) -> dict[str, Any]:
        named = {"name": self.alias} if self.alias else {}
        return {"use": self.registration.reference or self.name, **named, **plain(self.options)}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Names this component in any unforeseen error, unless one that it called is named already."""
        try:
            yield
        except (InputError, ClusterError, MemoryError, CancelledError):
            raise
        except (Exception, SystemExit) as error:
            if is_full_disk(error) or getattr(error, "names_culprit", False):
                raise
            who = self.registration
            cause = error if isinstance(error, ComponentError) else f"{error} ({type(error).__name__})"
            blame = ComponentError(f"The {who.kind} {who.name!r} of {who.package} failed: {cause}")
            blame.names_culprit = True
            raise blame from error


def _option_fingerprint(value: Any) -> str | None:
    try:
        return fingerprint(plain(value, keep_content=True))
    except TypeError:
        return None


def _attribute_names(instance: object) -> list[str]:
    """What an object holds in its `__dict__` and slots, less the values of cached properties."""
    cls = type(instance)
    slots = [
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if inspect.ismemberdescriptor(member) and name != "__weakref__"
    ]
    held = [*getattr(instance, "__dict__", ()), *slots]
    return [name for name in held if not isinstance(getattr(cls, name, None), cached_property)]


def choices_of_needs(component: object) -> list[frozenset[str]]:
    needs: Any = getattr(component, "needs", ())
    if isinstance(
        needs, property | cached_property | MemberDescriptorType
    ):  # asked of a class whose needs depend on its options
        return [frozenset()]
    return [frozenset(needs)] if all(isinstance(need, str) for need in needs) else list(map(frozenset, needs))


def plain(value: Any, keep_content: bool = False) -> Any:
    """`value` in JSON's types. With `keep_content`, whatever is no list or mapping stays as it is."""
    if isinstance(value, Component):
        return value.describe()
    if attrs.has(type(value)) and not keep_content:
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str) else repr(key): plain(entry, keep_content)
            for key, entry in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(entry, keep_content) for entry in value]
    if keep_content or isinstance(value, str | int | float | None):
        return value
    if is_frame(value):
        return f"DataFrame of {len(value):,} rows"
    return str(value) if isinstance(value, Path) else f"{value!r:.200}"
