"""A validated pipeline."""

import graphlib
from collections.abc import Mapping, Sequence
from itertools import chain, takewhile
from typing import Any, Literal

import numpy as np
from attrs import Factory, field, frozen, validators

from cfxkit.base.arrays import Indices
from cfxkit.base.devices import DeviceChoice
from cfxkit.base.errors import InputError
from cfxkit.base.options import option
from cfxkit.components.bases import ReasonSource
from cfxkit.components.kinds import (
    Cohort,
    Generator,
    HistoryFilter,
    Ranker,
    ReasonSelector,
    Recommender,
    Selector,
)
from cfxkit.data.dataset import Dataset
from cfxkit.data.eligibility import Eligibility
from cfxkit.data.source import DataSource
from cfxkit.llm.settings import LLMSettings
from cfxkit.models.retraining import RetrainSettings
from cfxkit.pipeline.component import Component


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
class CandidateSettings:
    source: Literal["test", "recommender"] | None = option(
        None,
        "Test items among random ones, or the recommender's best. Default: test, if there is a test split.",
    )
    size: int = option(20, "Candidates for each user.", validators.ge(2), validators.le(500))
    positives: int = option(2, "The most test items among them.", validators.ge(1))

    def __attrs_post_init__(self) -> None:
        if self.positives >= self.size and self.source != "recommender":
            raise ValueError("size must be larger than positives.")

    def from_test(self, data: Dataset) -> bool:
        return self.source == "test" or (self.source is None and len(data.test.items) > 0)

    def eligible(self, users: Sequence[int], data: Dataset) -> list[int]:
        """Those who have something to be ranked."""
        able = data.test.lengths > 0 if self.from_test(data) else data.train.lengths < data.n_items
        if not (found := [user for user in users if able[user]]):
            raise InputError(
                "None of the users has a test item to rank. Choose another data.split, or set "
                'candidates.source = "recommender".'
            )
        return found


@frozen
class Explain:
    top: int = option(1, "Explain so many of each user's first items.", validators.ge(1), validators.le(100))


def _only_ids(_: object, __: object, rule: Mapping[str, Any]) -> None:
    if rule.keys() - {"item"}:
        raise ValueError('it takes only the key item, as in { item = ["42"] }.')


@frozen
class Rules:
    never_recommend: dict[str, str | list[str]] = option(
        Factory(dict), 'Items that are never recommended, as { item = ["42"] }.', _only_ids
    )
    never_cite: dict[str, str | list[str]] = option(
        Factory(dict), "Items that no explanation may use, in the same form.", _only_ids
    )

    def eligibility(self, data: Dataset) -> Eligibility:
        """A rule may name IDs that the data lacks."""

        def items(rule: Mapping[str, str | list[str]]) -> Indices:
            named = rule.get("item", [])
            ids = [named] if isinstance(named, str) else named
            return np.array(
                sorted({data.item_index[name] for name in ids if name in data.item_index}), np.int64
            )

        return Eligibility(data, items(self.never_recommend), items(self.never_cite))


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
class ReasonMethod:
    reasons: Component[ReasonSource] | None
    selector: Component[ReasonSelector] | None
    ranker: Component[Ranker]

    @property
    def components(self) -> list[Component[Any]]:
        return [*self.before_training, *filter(None, [self.selector]), self.ranker]

    @property
    def before_training(self) -> list[Component[Any]]:
        return [self.reasons] if self.reasons else []

    def has_control(self, evaluation: "Evaluation") -> bool:
        """Whether the ranker is asked again, with random reasons."""
        wanted = self.ranker.llm is None if evaluation.rank_shift is None else evaluation.rank_shift
        return wanted and self.reasons is not None


@frozen
class Evaluation:
    metrics: tuple[Component[Any], ...] = ()
    verify: Literal["retrain", "refit", "none", "exact"] = option(
        "none", "How explanations are checked. Default: the first that the recommender offers."
    )
    retrain: RetrainSettings = field(factory=RetrainSettings)
    baseline: str | None = option(None, "The method that paired tests compare with. Default: the first.")
    rank_shift: bool | None = option(
        None, "Rank again from random reasons, to see how far rankings move. Default: unless an LLM ranks."
    )

    def metrics_for(self, method: Method | ReasonMethod) -> list[Component[Any]]:
        kind = "reasons" if isinstance(method, ReasonMethod) else "counterfactual"
        return [metric for metric in self.metrics if _measures(metric) == kind]


def _measures(metric: Component[Any]) -> str:
    return str(metric.member("measures")) if metric.implements("measures") else "counterfactual"


@frozen
class Pipeline:
    seed: int
    data: Component[DataSource]
    recommender: Component[Recommender]
    users: Users
    llm: LLMSettings
    candidates: CandidateSettings
    methods: dict[str, Method | ReasonMethod]
    evaluate: Evaluation
    name: str
    device: DeviceChoice = "cpu"
    explain: Explain = Factory(Explain)
    rules: Rules = Factory(Rules)

    @property
    def counterfactual_methods(self) -> dict[str, Method]:
        return {name: method for name, method in self.methods.items() if isinstance(method, Method)}

    @property
    def reason_methods(self) -> dict[str, ReasonMethod]:
        return {name: method for name, method in self.methods.items() if isinstance(method, ReasonMethod)}

    def baseline_for(self, name: str) -> str:
        """`evaluate.baseline` for methods of its kind, and the first of their own for the others."""
        peers = self.reason_methods if name in self.reason_methods else self.counterfactual_methods
        return next((peer for peer in peers if peer == self.evaluate.baseline), next(iter(peers)))

    @property
    def components(self) -> list[Component[Any]]:
        return [
            self.data,
            self.recommender,
            *self.users.cohorts,
            *self.method_components,
            *self.evaluate.metrics,
        ]

    @property
    def method_components(self) -> list[Component[Any]]:
        return [component for method in self.methods.values() for component in method.components]

    @property
    def model_readers(self) -> list[Component[Any]]:
        """The components that run once the model is trained."""
        late = [method.components[len(method.before_training) :] for method in self.methods.values()]
        return [*chain(*late), *self.evaluate.metrics]


def running_order(methods: Mapping[str, Method]) -> list[str]:
    """Each method after those that its options name. Raises graphlib.CycleError."""
    uses = {
        name: [other for component in method.components for other in component.method_references.values()]
        for name, method in methods.items()
    }
    return [name for name in graphlib.TopologicalSorter(uses).static_order() if name in methods]
