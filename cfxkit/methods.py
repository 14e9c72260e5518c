"""Runs one method: filters, then the generator, then the selector."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
from attrs import frozen

from cfxkit.arrays import Mask, spans
from cfxkit.config.component import Component, plain
from cfxkit.config.pipeline import Method
from cfxkit.context import Context
from cfxkit.errors import ComponentError
from cfxkit.fingerprints import fingerprint
from cfxkit.ranking import Rankings
from cfxkit.records import Candidate, Outcome, Proposal, Query, Status
from cfxkit.stages import Stages

USERS_PER_BATCH = 2048

Filtered = Mapping[int, tuple[int, ...]]
"""By user, the items that filters dropped."""


@frozen
class Explained:
    outcomes: dict[int, Outcome]
    key: str
    """A fingerprint of all that the outcomes depend on."""


@frozen(eq=False)
class MethodRunner:
    context: Context
    rankings: Rankings
    users: list[int]
    stages: Stages
    key: str
    """A fingerprint of the data, the model, the users and the seed."""

    def run(self, name: str, method: Method, earlier: Mapping[str, Explained]) -> Explained:
        key = self.key

        def stage(
            title: str, component: Component[Any], work: Callable[..., Any], hint: Any, **options: Any
        ) -> Any:
            nonlocal key
            named = {other: earlier[other] for other in component.method_references.values()}
            retraining = plain(self.context.retraining) if "retrain" in component.needs else None
            key = fingerprint(
                key, component.fingerprint(), retraining, [other.key for other in named.values()]
            )
            context = attrs.evolve(
                self.context.for_component(component.registration.kind, component.name, component.instance),
                outcomes={other: explained.outcomes for other, explained in named.items()},
            )
            return self.stages.value(
                title, key, partial(work, component, context), hint, method=name, **options
            )

        filtered: Filtered = {}
        for history_filter in method.filters:
            filtered = stage(
                "filter", history_filter, partial(self._filter, filtered), dict[int, tuple[int, ...]]
            )
        # A user's failure may be passing, so proposals that hold one are never cached.
        proposals = stage(
            "generate",
            method.generator,
            partial(self._generate, filtered),
            dict[int, Proposal],
            worth_keeping=lambda result: not _failed(result),
        )
        key = fingerprint(key, _failed(proposals))
        select = partial(self._select, filtered, proposals)
        return Explained(stage("select", method.selector, select, dict[int, Outcome]), key)

    def queries(self, users: Sequence[int], filtered: Filtered, depth: int) -> list[Query]:
        """One for each user who has something left to be recommended."""
        queries = []
        for user, (ranking, scores) in zip(
            users, self.rankings.top(np.array(users, np.int64), depth), strict=True
        ):
            if len(ranking):
                history = self.context.data.train.of(user)
                query = Query(user, history, np.ones(len(history), bool), ranking, scores)
                queries.append(query.protecting(filtered.get(user, ())))
        return queries

    def _ask(
        self,
        component: Component[Any],
        users: Sequence[int],
        filtered: Filtered,
        call: Callable[[list[Query]], Sequence[Any]],
    ) -> list[tuple[Query, Any]]:
        """Each query with the component's answer."""
        answers: list[tuple[Query, Any]] = []
        size = len(users) if getattr(component.instance, "whole_run", False) else USERS_PER_BATCH
        with self.context.progress.task(f"  {component.name}", len(users)) as advance:
            for span in spans(len(users), size):
                if queries := self.queries(users[span], filtered, component.depth):
                    with component.blamed():
                        if len(batch := call(queries)) != len(queries):
                            raise ValueError(f"it gave {len(batch)} answers for {len(queries)} users")
                    answers += zip(queries, batch, strict=True)
                advance(span.stop - span.start)
        return answers

    def _filter(self, before: Filtered, component: Component[Any], context: Context) -> Filtered:
        answers = self._ask(
            component, self.users, before, lambda queries: component.instance.keep(queries, context)
        )
        with component.blamed():
            return {query.user: _dropped(query, keep) for query, keep in answers}

    def _generate(
        self, filtered: Filtered, component: Component[Any], context: Context
    ) -> dict[int, Proposal]:
        answers = self._ask(
            component, self.users, filtered, lambda queries: component.instance.generate(queries, context)
        )
        with component.blamed():
            if not all(isinstance(proposal, Proposal) for _, proposal in answers):
                raise TypeError("it must answer with a Proposal for each user")
        return {query.user: proposal for query, proposal in answers}

    def _select(
        self, filtered: Filtered, proposals: dict[int, Proposal], component: Component[Any], context: Context
    ) -> dict[int, Outcome]:
        def choose(queries: list[Query]) -> Any:
            own = [proposals[query.user] for query in queries]
            narrowed = [
                query.protecting(proposal.protected) for query, proposal in zip(queries, own, strict=True)
            ]
            return component.instance.select(narrowed, own, context)

        open_users = [user for user, proposal in proposals.items() if proposal.candidates]
        chosen = {query.user: choice for query, choice in self._ask(component, open_users, filtered, choose)}
        outcomes = {user: Outcome(user, "none_found") for user in self.users}
        for query in self.queries(self.users, filtered, 1):
            proposal, choice = proposals[query.user], chosen.get(query.user)
            status: Status = "found" if choice else "error" if proposal.error else "none_found"
            if status == "none_found" and proposal.exhausted:
                status = "budget_exhausted"
            choice = choice and _checked(choice, query, context.data.n_items)
            outcomes[query.user] = Outcome(
                query.user, status, query.recommended, choice, filtered.get(query.user, ()), proposal.error
            )
        return outcomes


def _failed(proposals: Mapping[int, Proposal]) -> dict[int, str]:
    return {user: proposal.error for user, proposal in proposals.items() if proposal.error}


def _dropped(query: Query, keep: Mask) -> tuple[int, ...]:
    keep = np.asarray(keep)
    if keep.shape != query.history.shape or keep.dtype != bool:
        raise TypeError("it must answer with one boolean for each item of the history")
    return tuple(query.history[~(keep & query.removable)].tolist())


def _checked(choice: Candidate, query: Query, n_items: int) -> Candidate:
    """The choice in plain integers and in the history's order, once it is known to be a possible one."""
    wanted, history = set(map(int, choice.removed)), query.history.tolist()
    removed = tuple(item for item in query.history[query.removable].tolist() if item in wanted)
    if not removed or len(removed) != len(choice.removed):
        raise ComponentError("A set must hold one or more distinct items that are removable for its user.")
    if choice.replacement is None:
        return Candidate(removed, evidence="none")
    if choice.replacement in (query.recommended, *history) or not 0 <= choice.replacement < n_items:
        raise ComponentError("A replacement must be an unseen item other than the recommendation.")
    return attrs.evolve(choice, removed=removed, replacement=int(choice.replacement), measured=None)
