"""A component set up on small data, with inputs of the kind that a run would give it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from attrs import frozen

from cfxkit.components.context import Context
from cfxkit.components.hooks import kind_of
from cfxkit.components.records import Outcome, Proposal, Query, Ranking, ReasonOutcome, Slate
from cfxkit.data.dataset import Dataset
from cfxkit.data.prepare import prepare
from cfxkit.engine import guards
from cfxkit.engine.answering import Answerer
from cfxkit.engine.guards import UNTOUCHED, fit_model
from cfxkit.engine.reasons import make_slates
from cfxkit.engine.stages import Result
from cfxkit.engine.targets import Target
from cfxkit.pipeline.component import Component, choices_of_needs
from cfxkit.pipeline.restoring import make_component
from cfxkit.pipeline.spec import CandidateSettings, Method
from cfxkit.pipeline.validation import DEFAULT_SELECTOR
from cfxkit.testing.samples import (
    model_of,
    small_context,
    small_data,
    small_pool,
    small_targets,
)

_USERS = 12
_TOP = 2
# Between them they offer every capability, and the second answers as embedding models do.
_RECOMMENDERS = ({"use": "ease", "l2": 5.0}, {"use": "als", "factors": 4, "regularization": 1.0})
_REFERENCE_GENERATOR = "accent"

_TOLERANCE = 1e-3


@frozen(eq=False)
class Subject:
    """What is under test."""

    instance: Any
    data: Dataset | None = None
    llm: Mapping[str, Any] | None = None

    @property
    def kind(self) -> str:
        kind = kind_of(type(self.instance))
        if not kind:
            raise TypeError(f"{self.instance!r} has the methods of no kind of component.")
        return kind

    def offers(self, *capabilities: str) -> bool:
        return self.kind == "recommender" and set(capabilities) <= set(getattr(self.instance, "offers", ()))

    def rigs(self) -> Iterator["Rig"]:
        """Fresh ones: one for each way in which its needs can be met."""
        granted = set()
        choices = choices_of_needs(self.instance)
        for recommender in _RECOMMENDERS:
            offers = make_component("recommender", recommender).offers
            component = make_component(self.kind, self.instance, self.llm, offers)
            if any(choice <= offers for choice in choices) and component.needs not in granted:
                granted.add(component.needs)
                data = Dataset.load(self.data.to_bytes()) if self.data else small_data()
                unused = self.kind in ("recommender", "dataset")
                yield Rig(component, Context(data) if unused else small_context(recommender, data))
        if not granted:
            raise TypeError(f"No bundled recommender offers all of {sorted(choices[-1])}.")


@frozen(eq=False)
class Rig:
    component: Component[Any]
    shared: Context
    """With all of the recommender's capabilities."""

    @property
    def method(self) -> str:
        names = ("keep", "generate", "select", "choose", "rank", "per_user", "members", "read", "fit")
        return next(name for name in names if hasattr(self.component.instance, name))

    @property
    def users(self) -> list[int]:
        """Those with the shortest and the longest history, and some between."""
        by_length = np.argsort(self.shared.data.train.lengths, kind="stable")
        return sorted(set(by_length[np.linspace(0, len(by_length) - 1, _USERS).astype(int)].tolist()))

    def context(self) -> Context:
        """As a run would give it to the component."""
        component = self.component
        context = attrs.evolve(self.shared, reasons=small_pool(self.shared.data))
        if others := component.method_references.values():
            outcomes = {outcome.key: outcome for outcome in self._outcomes()}
            context = attrs.evolve(context, earlier=dict.fromkeys(others, outcomes))
        context = component.bind(context)
        if component.implements("validate"):
            guards.call(component, "validate", context.data)
        if self.method == "choose":
            return attrs.evolve(context, fitted=guards.fit_selector(component, context))
        return context

    def queries(self, depth: int) -> list[Query]:
        """For each user's first two items. Before training there is one for each user, without a ranking."""
        targets = self._targets(depth) if depth else map(Target.without_list, self.users)
        return [target.query(depth, self.shared.eligibility) for target in targets]

    def _targets(self, depth: int) -> list[Target]:
        users = self.users
        return [target for target in small_targets(self.shared, depth, _TOP) if target.user in users]

    def inputs(self, queries: Sequence[Query] | None = None) -> list[Sequence[Any]]:
        """The method's arguments before the context, each with an entry for each user."""
        if self.method in ("members", "read", "fit"):
            return []
        if self.method in ("choose", "rank") or getattr(self.component.instance, "measures", "") == "reasons":
            return self._reason_inputs()
        if self.method == "per_user":
            return [[outcome for outcome in self._outcomes() if outcome.chosen]]
        queries = queries or self.queries(self.component.depth)
        if self.method == "select":
            pairs = [
                pair for pair in zip(queries, self._proposals(queries), strict=True) if pair[1].candidates
            ]
            return [[pair[0] for pair in pairs], [pair[1] for pair in pairs]]
        return [queries]

    def answers(self, context: Context, inputs: Sequence[Sequence[Any]]) -> list[Any]:
        """Through the checks that a run makes."""
        component = self.component
        if component.registration.kind == "dataset":
            with component.blamed():
                return [prepare(component.instance).fingerprint]
        if self.method == "fit":
            return list(fit_model(component, self.shared).score(np.array(self.users)))
        if self.method == "keep":
            inputs = [*inputs, [UNTOUCHED] * len(inputs[0])]
        answers = getattr(guards, "given" if self.method == "read" else self.method)(
            component, context, *inputs
        )
        return list(answers.toarray() if hasattr(answers, "toarray") else answers)

    def _proposals(self, queries: Sequence[Query]) -> list[Proposal]:
        generator = make_component("counterfactual-generator", _REFERENCE_GENERATOR)
        deep = {query.key: query for query in self.queries(generator.depth)}
        asked = [attrs.evolve(deep[query.key], removable=query.removable) for query in queries]
        return guards.generate(generator, self.shared, asked)

    def _outcomes(self) -> list[Outcome]:
        """Of the reference method, by the path that a run takes."""
        generator = make_component("counterfactual-generator", _REFERENCE_GENERATOR)
        method = Method((), generator, make_component("explanation-selector", DEFAULT_SELECTOR))
        answerer = Answerer(self.shared, Result(self._targets(generator.depth)))
        return answerer.answer(_REFERENCE_GENERATOR, method).value

    def _reason_inputs(self) -> list[Sequence[Any]]:
        data = self.shared.data
        texts = small_pool(data).texts
        slates: list[Slate] = list(
            make_slates(
                CandidateSettings(size=8), self.users, model_of(self.shared), self.shared.eligibility, 0
            ).values()
        )
        reasons = [(texts[slate.user % 3], texts[-1 - slate.user % 4]) for slate in slates]
        if self.method != "per_user":
            return [slates, reasons] if self.method == "rank" else [slates]
        return [
            [
                ReasonOutcome(
                    slate,
                    tuple(data.test.of(slate.user).tolist()),
                    chosen,
                    Ranking(slate.ordered_by(slate.scores)),
                )
                for slate, chosen in zip(slates, reasons, strict=True)
            ]
        ]


def alike(first: Any, second: Any) -> bool:
    if attrs.has(type(first)):
        return type(first) is type(second) and alike(
            attrs.astuple(first, recurse=False), attrs.astuple(second, recurse=False)
        )
    if isinstance(first, list | tuple) and not (first and isinstance(first[0], float)):
        return len(first) == len(second) and all(map(alike, first, second))
    if np.asarray(first).dtype.kind != "f" or second is None:
        return bool(np.array_equal(first, second))
    scale = np.abs(np.asarray(first)[np.isfinite(first)]).max(initial=0)
    return np.shape(first) == np.shape(second) and np.allclose(
        first, second, 0, _TOLERANCE * scale + 1e-9, equal_nan=True
    )


def require_alike(first: Any, second: Any, complaint: str) -> None:
    if not alike(first, second):
        raise AssertionError(complaint)
