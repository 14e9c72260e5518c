"""A validated pipeline."""

import graphlib
from itertools import chain, takewhile
from typing import Any, Literal

from attrs import field, frozen, validators

from cfxkit.config.component import Component
from cfxkit.config.options import option
from cfxkit.data.source import DataSource
from cfxkit.llm.settings import LLMSettings
from cfxkit.protocols import BiasMetric, Cohort, Generator, HistoryFilter, Recommender, Selector
from cfxkit.verification.trials import RetrainSettings

EVERYONE = "all"
"""The cohort of all users asked about, and the label of a user who is in no other."""
MODEL_PREFIX = "model:"
"""Starts the `method` of metric rows that are about recommendation accuracy."""


@frozen
class Users:
    ids: list[str] | None = option(None, "Explain only these users.", validators.min_len(1))
    cohorts: tuple[Component[Cohort], ...] = ()
    per_cohort: int | None = option(None, "Keep only each cohort's most extreme users.", validators.ge(1))
    max_history: int | None = option(
        None, "Leave out users with longer training histories.", validators.ge(1)
    )
    others: bool = option(False, "Also explain the users who are in no cohort.")


@frozen
class Method:
    filters: tuple[Component[HistoryFilter], ...]
    generator: Component[Generator]
    selector: Component[Selector]

    @property
    def components(self) -> list[Component[Any]]:
        return [*self.filters, self.generator, self.selector]

    @property
    def before_training(self) -> list[Component[Any]]:
        """The leading filters that use nothing of the model."""
        return list(
            takewhile(lambda part: not (part.depth or part.needs or part.method_references), self.filters)
        )


@frozen
class Evaluation:
    metrics: tuple[Component[BiasMetric], ...] = ()
    verify: Literal["retrain", "refit", "none"] = option(
        "none", "How explanations are checked. Default: the first that the recommender offers."
    )
    retrain: RetrainSettings = field(factory=RetrainSettings)
    baseline: str | None = option(None, "The method that paired tests compare with. Default: the first.")


@frozen
class Pipeline:
    seed: int
    data: Component[DataSource]
    recommender: Component[Recommender]
    users: Users
    llm: LLMSettings
    methods: dict[str, Method]
    evaluate: Evaluation
    name: str

    @property
    def method_components(self) -> list[Component[Any]]:
        return [component for method in self.methods.values() for component in method.components]

    @property
    def model_readers(self) -> list[Component[Any]]:
        """The components that run once the model is trained."""
        late = [method.components[len(method.before_training) :] for method in self.methods.values()]
        return [*chain(*late), *self.evaluate.metrics]


def running_order(methods: dict[str, Method]) -> list[str]:
    """Each method after those that its options name. Raises graphlib.CycleError."""
    uses = {
        name: [other for component in method.components for other in component.method_references.values()]
        for name, method in methods.items()
    }
    return [name for name in graphlib.TopologicalSorter(uses).static_order() if name in methods]
