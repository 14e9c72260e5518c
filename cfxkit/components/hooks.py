# mypy: disable-error-code="empty-body"
"""The kinds of component, and the hook through which a plugin registers each."""

import difflib
import inspect
from collections.abc import Mapping
from types import CodeType
from typing import Any

import attrs
import pluggy
from attrs import frozen

from cfxkit.components import kinds
from cfxkit.components.bases import ReasonSource
from cfxkit.data.source import DataSource

hookspec = pluggy.HookspecMarker("cfxkit")
hookimpl = pluggy.HookimplMarker("cfxkit")

Components = Mapping[str, type]

_LIKENESS_OF_A_TYPO = 0.8
METRIC = "bias-metric or quality-metric"


@hookspec
def cfxkit_datasets() -> Components:
    """Subclasses of `DataSource`, for `[data] use`."""


@hookspec
def cfxkit_recommenders() -> Components:
    """`Recommender` classes, for `[recommender] use`."""


@hookspec
def cfxkit_cohorts() -> Components:
    """`Cohort` classes, for `[users] cohorts`."""


@hookspec
def cfxkit_history_filters() -> Components:
    """`HistoryFilter` classes, for a method's `filters`."""


@hookspec
def cfxkit_counterfactual_generators() -> Components:
    """`Generator` classes, for a method's `generator`."""


@hookspec
def cfxkit_explanation_selectors() -> Components:
    """`Selector` and `ReasonSelector` classes, for a method's `selector`."""


@hookspec
def cfxkit_bias_metrics() -> Components:
    """`BiasMetric` classes, for `[evaluate] metrics`."""


@hookspec
def cfxkit_quality_metrics() -> Components:
    """`QualityMetric` classes, for `[evaluate] metrics` as well."""


@hookspec
def cfxkit_reason_sources() -> Components:
    """Subclasses of `ReasonSource`, for a method's `reasons`."""


@hookspec
def cfxkit_rankers() -> Components:
    """`Ranker` classes, for a method's `ranker`."""


@frozen
class Kind:
    hook: str
    bases: tuple[type, ...]
    """A component has the abstract methods of one of them."""
    must_inherit: bool = False
    """Whether the base class has options that every such component shares."""


KINDS = {
    "dataset": Kind("cfxkit_datasets", (DataSource,), must_inherit=True),
    "recommender": Kind("cfxkit_recommenders", (kinds.Recommender,)),
    "cohort": Kind("cfxkit_cohorts", (kinds.Cohort,)),
    "history-filter": Kind("cfxkit_history_filters", (kinds.HistoryFilter,)),
    "counterfactual-generator": Kind("cfxkit_counterfactual_generators", (kinds.Generator,)),
    "explanation-selector": Kind("cfxkit_explanation_selectors", (kinds.Selector, kinds.ReasonSelector)),
    "reason-source": Kind("cfxkit_reason_sources", (ReasonSource,), must_inherit=True),
    "ranker": Kind("cfxkit_rankers", (kinds.Ranker,)),
    "bias-metric": Kind("cfxkit_bias_metrics", (kinds.BiasMetric,)),
    "quality-metric": Kind("cfxkit_quality_metrics", (kinds.QualityMetric,)),
}


def implements(thing: object, base: type, name: str) -> bool:
    """Whether a class or object has a member of its own in place of the one that `base` declares."""
    member = inspect.getattr_static(thing, name, None)
    if member is None:  # a wrapper may pass on the members of another object, defaults included
        member = getattr(thing, name, None)
    return member is not None and getattr(member, "__func__", member) is not getattr(base, name, None)


def base_of(cls: type, kind: str) -> type:
    """The base class whose defaults apply to it."""
    bases = KINDS[kind].bases
    return next((base for base in bases if not _missing(cls, base)), bases[0])


def lacks(cls: type, kind: str) -> str | None:
    """What keeps the class from being a component of this kind."""
    base = base_of(cls, kind)
    if KINDS[kind].must_inherit and not issubclass(cls, base):
        return f"must be a subclass of cfxkit.{base.__name__}"
    if not _missing(cls, base):
        return None
    methods = (" and ".join(_missing(cls, choice)) for choice in KINDS[kind].bases)
    return f"must have the method {' or '.join(methods)}"


def misspelling(cls: type, base: type) -> str | None:
    """Reports a member that is nearly one which `base` declares, and that nothing would ever read."""
    declared = [name for name in dir(base) if not name.startswith("_")]
    unset = [name for name in declared if not implements(cls, base, name)]
    options = {field.name for field in attrs.fields(cls)} if attrs.has(cls) else set()
    for name in _authored_members(cls):
        if name in declared or name in options:
            continue
        nearest = difflib.get_close_matches(name, unset, n=1, cutoff=_LIKENESS_OF_A_TYPO)
        if nearest and not _is_used_by_own_methods(cls, name):
            return (
                f"has the member {name!r}, which cfxkit never reads. Did you mean {nearest[0]!r}? "
                "If not, start its name with an underscore"
            )
    return None


def metric_kind(cls: type) -> str:
    """For a metric that no hook registered."""
    return "quality-metric" if hasattr(cls, "measures") else "bias-metric"


def kind_of(cls: type) -> str | None:
    """The kind that a class looks like."""
    for kind in KINDS:
        if not lacks(cls, kind):
            return metric_kind(cls) if kind.endswith("-metric") else kind
    return None


def _missing(cls: type, base: Any) -> list[str]:
    return [name for name in sorted(base.__abstractmethods__) if not implements(cls, base, name)]


def _authored_classes(cls: type) -> list[type]:
    """Those of the plugin's own package, and not of cfxkit or of a library such as torch."""
    package = cls.__module__.partition(".")[0]
    return [parent for parent in cls.__mro__ if parent.__module__.partition(".")[0] == package != "cfxkit"]


def _authored_members(cls: type) -> list[str]:
    return [name for parent in _authored_classes(cls) for name in vars(parent) if not name.startswith("_")]


def _is_used_by_own_methods(cls: type, name: str) -> bool:
    members = (member for parent in _authored_classes(cls) for member in vars(parent).values())
    functions = (inspect.unwrap(getattr(member, "fget", member)) for member in members)
    return any(_mentions(function.__code__, name) for function in functions if inspect.isfunction(function))


def _mentions(code: CodeType, name: str) -> bool:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return name in code.co_names or any(_mentions(inner, name) for inner in nested)
