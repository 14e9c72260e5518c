"""The one path from targets to outcomes: filters, then the generator, then the selector.

A run, a question about one user and the conformance kit all take it. Each list here has an entry for each
target.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import attrs
from attrs import Factory, frozen

from cfxkit.components.context import Context
from cfxkit.components.records import Candidate, Outcome, Proposal, Query
from cfxkit.engine import guards
from cfxkit.engine.batches import ask_in_batches
from cfxkit.engine.guards import UNTOUCHED, Narrowed
from cfxkit.engine.stages import Result, Stages, as_records
from cfxkit.engine.targets import Target
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.spec import Method

_Record = TypeVar("_Record")


@frozen(eq=False)
class Answerer:
    context: Context
    targets: Result[list[Target]]
    stages: Stages = Factory(Stages)
    answered: dict[str, Result[list[Outcome]]] = Factory(dict)
    """By method, for those that later ones name."""

    def filter_users(self, name: str, method: Method) -> Result[list[Narrowed]]:
        """The filters that need no model, for targets that have no list yet."""
        narrowed = Result([UNTOUCHED] * len(self.targets.value), self.targets.key)
        for history_filter in method.before_training:
            narrowed = self._filter(name, history_filter, narrowed)
        return narrowed

    def answer(
        self, name: str, method: Method, filtered: Result[dict[int, Narrowed]] | None = None
    ) -> Result[list[Outcome]]:
        """`filtered` has, by user, what `filter_users` gave, if that was run before training."""
        targets = self.targets.value
        if filtered is None:
            narrowed = Result([UNTOUCHED] * len(targets), self.targets.key)
            filters = method.filters
        else:
            narrowed = Result([filtered.value[target.user] for target in targets], filtered.key)
            filters = method.filters[len(method.before_training) :]
        for history_filter in filters:
            narrowed = self._filter(name, history_filter, narrowed)
        proposals = self._generate(name, method.generator, narrowed)
        self.answered[name] = self._select(name, method.selector, narrowed.value, proposals)
        return self.answered[name]

    def _filter(
        self, name: str, history_filter: Component[Any], before: Result[list[Narrowed]]
    ) -> Result[list[Narrowed]]:
        def work(context: Context) -> list[Narrowed]:
            queries = self._queries(before.value, history_filter.depth)
            so_far = [before.value[at] for at in queries]
            answers = ask_in_batches(
                guards.keep, history_filter, context, Narrowed, [*queries.values()], so_far
            )
            return _replaced(before.value, dict(zip(queries, answers, strict=True)))

        return self._step("filter", name, history_filter, before, work, Narrowed)

    def _generate(
        self, name: str, generator: Component[Any], narrowed: Result[list[Narrowed]]
    ) -> Result[list[Proposal]]:
        def work(context: Context) -> list[Proposal]:
            queries = self._queries(narrowed.value, generator.depth)
            proposals = ask_in_batches(guards.generate, generator, context, Proposal, [*queries.values()])
            by_place = dict(zip(queries, proposals, strict=True))
            return [by_place.get(at) or Proposal(error=one.error) for at, one in enumerate(narrowed.value)]

        return self._step("generate", name, generator, narrowed, work, Proposal)

    def _select(
        self, name: str, selector: Component[Any], narrowed: list[Narrowed], proposals: Result[list[Proposal]]
    ) -> Result[list[Outcome]]:
        def work(context: Context) -> list[Outcome]:
            every = self._queries(narrowed, selector.depth)
            queries = {at: query for at, query in every.items() if proposals.value[at].candidates}
            offered = [proposals.value[at] for at in queries]
            choices = ask_in_batches(
                guards.select, selector, context, Candidate | None, [*queries.values()], offered
            )
            chosen = _replaced([None] * len(narrowed), dict(zip(queries, choices, strict=True)))
            return list(map(_outcome, self.targets.value, narrowed, proposals.value, chosen))

        return self._step("select", name, selector, proposals, work, Outcome)

    def _step(
        self,
        title: str,
        name: str,
        component: Component[Any],
        before: Result[Any],
        work: Callable[[Context], list[_Record]],
        record: type[_Record],
    ) -> Result[list[_Record]]:
        named = {other: self.answered[other] for other in component.method_references.values()}
        earlier = {other: {one.key: one for one in result.value} for other, result in named.items()}
        context = attrs.evolve(component.bind(self.context), earlier=earlier)
        retraining = context.retraining if "retrain" in component.needs else None
        depends_on = [self.targets, before, component, retraining, *named.values()]
        return self.stages.run(title, depends_on, lambda: work(context), as_records(record), name)

    def _queries(self, narrowed: Sequence[Narrowed], depth: int) -> dict[int, Query]:
        """By position, for each target that has something to explain and that no filter failed on."""
        eligibility = self.context.eligibility
        queries = {}
        query = None
        for at, (target, so_far) in enumerate(zip(self.targets.value, narrowed, strict=True)):
            askable = len(target.items) if self.context.has_model else eligibility.has_candidates(target.user)
            if askable and not so_far.error:
                query = target.query(depth, eligibility, query)
                queries[at] = query.protecting(so_far.items)
        return queries


def _replaced(values: Sequence[Any], changes: Mapping[int, Any]) -> list[Any]:
    return [changes.get(at, value) for at, value in enumerate(values)]


def _outcome(target: Target, narrowed: Narrowed, proposal: Proposal, chosen: Candidate | None) -> Outcome:
    if target.item is None:
        return Outcome(target.user, "none_found")
    return Outcome(
        target.user,
        proposal.status(chosen),
        target.item,
        chosen,
        narrowed.items,
        proposal.error,
        filterings=narrowed.filterings,
        importance=proposal.importance,
        rank=target.rank,
        above=tuple(target.items[: target.place].tolist()),
    )
