# mypy: disable-error-code="empty-body"
"""The kinds of component, and the hook through which a plugin registers each."""

from collections.abc import Mapping

import pluggy
from attrs import frozen

hookspec = pluggy.HookspecMarker("cfxkit")
hookimpl = pluggy.HookimplMarker("cfxkit")

Components = Mapping[str, type]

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
    methods: tuple[str, ...]
    """A component has at least one of them."""
    base: str | None = None
    """The class of `cfxkit` that it must extend."""


KINDS = {
    "dataset": Kind("cfxkit_datasets", ("read",), "DataSource"),
    "recommender": Kind("cfxkit_recommenders", ("fit",)),
    "cohort": Kind("cfxkit_cohorts", ("members",)),
    "history-filter": Kind("cfxkit_history_filters", ("keep",)),
    "counterfactual-generator": Kind("cfxkit_counterfactual_generators", ("generate",)),
    "explanation-selector": Kind("cfxkit_explanation_selectors", ("select", "choose")),
    "reason-source": Kind("cfxkit_reason_sources", ("read",), "ReasonSource"),
    "ranker": Kind("cfxkit_rankers", ("rank",)),
    "bias-metric": Kind("cfxkit_bias_metrics", ("per_user",)),
    "quality-metric": Kind("cfxkit_quality_metrics", ("per_user",)),
}


def lacks(cls: type, kind: str) -> str | None:
    """What keeps the class from being a component of this kind."""
    wanted = KINDS[kind]
    if wanted.base and wanted.base not in (base.__name__ for base in cls.__mro__):
        return f"must be a subclass of cfxkit.{wanted.base}"
    if not any(hasattr(cls, method) for method in wanted.methods):
        return f"must have the method {' or '.join(wanted.methods)}"
    if kind == "recommender" and not (hasattr(cls, "load") and hasattr(cls, "offers")):
        return "must have the method load, and list its capabilities in offers"
    return None


def metric_kind(cls: type) -> str:
    """For a metric that no hook registered."""
    return "quality-metric" if hasattr(cls, "measures") else "bias-metric"


def kind_of(cls: type) -> str | None:
    """The kind that a class looks like. A recommender's `fit` is not a selector's."""
    for kind in KINDS:
        if not lacks(cls, kind):
            return metric_kind(cls) if kind in METRIC else kind
    return None
