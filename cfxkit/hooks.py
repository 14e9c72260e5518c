# mypy: disable-error-code="empty-body"
"""The hooks. Each returns components by name: attrs classes whose fields are their options."""

from collections.abc import Mapping

import pluggy

hookspec = pluggy.HookspecMarker("cfxkit")
hookimpl = pluggy.HookimplMarker("cfxkit")

Components = Mapping[str, type]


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
