"""Runs one method: filters, then the generator, then the selector."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from attrs import frozen

from cfxkit.base.hashing import fingerprint
from cfxkit.components.context import Context
from cfxkit.components.records import Candidate, Outcome, Proposal, Query
from cfxkit.engine import guards
from cfxkit.engine.batches import ask_in_batches
from cfxkit.engine.guards import UNTOUCHED, Filtered, Narrowed
from cfxkit.engine.stages import Explained, StageChain, Stages
from cfxkit.models.ranking import Rankings
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.spec import Method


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

    def _queries(self, users: Sequence[int], filtered: Filtered, depth: int) -> list[Query]:
        """One for each user who has something left to be recommended, and whom no filter failed on."""
        data, queries = self.context.data, []
        for user in users:
            narrowed = filtered.get(user, UNTOUCHED)
            top = self.rankings.top(user, max(depth, 1)) if self.rankings else None
            if not narrowed.error and (len(top[0]) if top else data.train.lengths[user] < data.n_items):
                queries.append(Query.whole(user, data, *top or ()).protecting(narrowed.items))
        return queries

    def _filter_all(
        self, chain: StageChain, filters: Sequence[Component[Any]], filtered: Filtered
    ) -> Filtered:
        for component in filters:
            filtered = chain.run("filter", component, partial(self._filter, filtered), Narrowed)
        return filtered

    def _filter(self, before: Filtered, component: Component[Any], context: Context) -> dict[int, Narrowed]:
        queries = self._queries(self.users, before, component.depth)
        so_far = [before.get(query.user, UNTOUCHED) for query in queries]
        return {
            **before,
            **_by_user(queries, ask_in_batches(guards.keep, component, context, Narrowed, queries, so_far)),
        }

    def _generate(
        self, filtered: Filtered, component: Component[Any], context: Context
    ) -> dict[int, Proposal]:
        queries = self._queries(self.users, filtered, component.depth)
        return _by_user(queries, ask_in_batches(guards.generate, component, context, Proposal, queries))

    def _select(
        self, filtered: Filtered, proposals: dict[int, Proposal], component: Component[Any], context: Context
    ) -> dict[int, Outcome]:
        open_users = [user for user, proposal in proposals.items() if proposal.candidates]
        queries, offered = (
            self._queries(open_users, filtered, component.depth),
            [proposals[user] for user in open_users],
        )
        choices = ask_in_batches(guards.select, component, context, Candidate | None, queries, offered)
        chosen = _by_user(queries, choices)
        return {
            user: self._outcome(user, filtered.get(user, UNTOUCHED), proposals.get(user), chosen.get(user))
            for user in self.users
        }

    def _outcome(
        self, user: int, narrowed: Narrowed, proposal: Proposal | None, choice: Candidate | None
    ) -> Outcome:
        assert self.rankings
        if not len(first := self.rankings.top(user, 1)[0]):
            return Outcome(user, "none_found")
        proposal = proposal or Proposal(error=narrowed.error)
        return Outcome(
            user,
            proposal.status(choice),
            int(first[0]),
            choice,
            narrowed.items,
            proposal.error,
            filterings=narrowed.filterings,
            importance=proposal.importance,
        )


def _by_user(queries: Sequence[Query], answers: Sequence[Any]) -> dict[int, Any]:
    return {query.user: answer for query, answer in zip(queries, answers, strict=True)}
