"""Runs one method: filters, then the generator, then the selector."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
from attrs import frozen

from cfxkit.chain import Explained, StageChain, in_batches
from cfxkit.config.component import Component
from cfxkit.config.pipeline import Method
from cfxkit.context import Context
from cfxkit.errors import ComponentError
from cfxkit.filtering import UNTOUCHED, Filtered, Narrowed
from cfxkit.fingerprints import fingerprint
from cfxkit.ranking import Rankings
from cfxkit.records import Candidate, Outcome, Proposal, Query
from cfxkit.stages import Stages


@frozen
class Started:
    """A method's work before training."""

    filtered: Filtered
    key: str


@frozen(eq=False)
class MethodRunner:
    context: Context
    rankings: Rankings | None
    """None before training."""
    users: list[int]
    stages: Stages

    def start(self, name: str, method: Method) -> Started:
        key = fingerprint(self.context.data.fingerprint, self.context.seed, self.users)
        chain = StageChain(name, key, self.context, self.stages, {})
        return Started(self._filter_all(chain, method.before_training, {}), chain.key)

    def finish(
        self, name: str, method: Method, started: Started, model_key: str, earlier: Mapping[str, Explained]
    ) -> Explained:
        chain = StageChain(name, fingerprint(started.key, model_key), self.context, self.stages, earlier)
        filtered = self._filter_all(chain, method.filters[len(method.before_training) :], started.filtered)
        proposals = chain.run("generate", method.generator, partial(self._generate, filtered), Proposal)
        select = partial(self._select, filtered, proposals)
        return Explained(chain.run("select", method.selector, select, Outcome), chain.key)

    def queries(self, users: Sequence[int], filtered: Filtered, depth: int) -> list[Query]:
        """One for each user who has something left to be recommended."""
        data, queries = self.context.data, []
        users = [user for user in users if data.train.lengths[user] < data.n_items]
        unranked = [(np.empty(0, np.int64), np.empty(0))] * len(users)
        rankings = self.rankings.top(np.array(users, np.int64), max(depth, 1)) if self.rankings else unranked
        for user, (ranking, scores) in zip(users, rankings, strict=True):
            if len(ranking) or not self.rankings:
                history = data.train.of(user)
                query = Query(user, history, np.ones(len(history), bool), ranking, scores)
                queries.append(query.protecting(filtered.get(user, UNTOUCHED).items))
        return queries

    def _ask(
        self,
        component: Component[Any],
        users: Sequence[int],
        filtered: Filtered,
        call: Callable[[list[Query]], Sequence[Any]],
    ) -> list[tuple[Query, Any]]:
        """Each query with the component's answer."""
        users = [user for user in users if not filtered.get(user, UNTOUCHED).error]
        queries = self.queries(users, filtered, component.depth)
        answers = in_batches(component, len(queries), lambda span: call(queries[span]), self.context)
        return list(zip(queries, answers, strict=True))

    def _filter_all(
        self, chain: StageChain, filters: Sequence[Component[Any]], filtered: Filtered
    ) -> Filtered:
        for component in filters:
            filtered = chain.run("filter", component, partial(self._filter, filtered), Narrowed)
        return filtered

    def _filter(self, before: Filtered, component: Component[Any], context: Context) -> dict[int, Narrowed]:
        answers = self._ask(
            component, self.users, before, lambda queries: component.instance.keep(queries, context)
        )
        with component.blamed():
            return dict(before) | {
                query.user: before.get(query.user, UNTOUCHED).after(component.name, query, answer)
                for query, answer in answers
            }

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
            narrowed = filtered.get(query.user, UNTOUCHED)
            proposal, choice = (
                proposals.get(query.user, Proposal(error=narrowed.error)),
                chosen.get(query.user),
            )
            choice = choice and checked_choice(choice, query, context.data.n_items)
            outcomes[query.user] = Outcome(
                query.user,
                proposal.status(choice),
                query.recommended,
                choice,
                narrowed.items,
                proposal.error,
                filterings=narrowed.filterings,
                importance=proposal.importance,
            )
        return outcomes


def checked_choice(choice: Candidate, query: Query, n_items: int) -> Candidate:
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
