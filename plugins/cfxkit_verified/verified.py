"""The `verified` generator."""

from collections.abc import Sequence

import attrs
from attrs import frozen, validators

from cfxkit import Capability, Context, Dataset, Generator, InputError, Proposal, Query, option, suggest
from cfxkit_verified.exact import ExactSearch
from cfxkit_verified.exact_leaving import ExactLeaving
from cfxkit_verified.experiments import RETRAININGS_PER_STEP, Experiments
from cfxkit_verified.forecast import Forecast
from cfxkit_verified.leaving import Departure
from cfxkit_verified.planning import Planner
from cfxkit_verified.tested_leaving import search_by_tests

_RIVALS_REFITTED = 2
_MOST_RETRAINED_ITEMS = 20

_ByQuery = dict[tuple[int, int], Proposal]


@frozen
class Verified(Generator):
    """Searches for a small set that really changes the recommendation, testing each one that it tries."""

    k: int = option(20, "Rivals come from ranks 2 to k.", validators.ge(2), validators.le(200))
    max_size: int | None = option(
        None, "The most items in a set. Default: 20, or any on what-if models.", validators.ge(1)
    )
    item_cost: float = option(
        0.015,
        "An item must add this much to the chance that a set holds.",
        validators.ge(0),
        validators.lt(1),
    )
    budget: int = option(
        3,
        "Search steps of 16 shared retrainings each; 0 tests by refit only.",
        validators.ge(0),
        validators.le(100),
    )
    protected: list[str] = option(attrs.Factory(list), "IDs of items that are never removed.")
    replacement: str | None = option(None, "The ID of the item that should overtake the recommendation.")
    leave_top: int | None = option(
        None,
        "Push the recommendation out of the first so many items, instead of below one rival.",
        validators.ge(1),
        validators.le(200),
    )
    min_leaving: int | None = option(
        None,
        "Aim at the whole list: at least so many of the first leave_top items must leave it.",
        validators.ge(1),
    )

    needs = ({"what-if"}, {"refit", "retrain"}, {"refit"})

    def __attrs_post_init__(self) -> None:
        if self.leave_top is not None and self.replacement is not None:
            raise ValueError("give either leave_top or replacement, which are different aims.")
        if self.min_leaving is None:
            return
        if self.leave_top is None:
            raise ValueError("min_leaving needs leave_top, the length of the list that the items leave.")
        if self.min_leaving > self.leave_top:
            raise ValueError(f"min_leaving must be at most leave_top, which is {self.leave_top}.")

    @property
    def whole_run(self) -> Capability | bool:  # type: ignore[override]
        return "retrain" if self.budget else False

    @property
    def depth(self) -> int:  # type: ignore[override]
        return self.k + (self.leave_top or 0) + (self.min_leaving or 0)

    @property
    def last_rank(self) -> int | None:  # type: ignore[override]
        return 1 if self.min_leaving else self.leave_top

    @property
    def retrainings(self) -> int:  # type: ignore[override]
        return self.budget * RETRAININGS_PER_STEP

    def validate(self, data: Dataset) -> None:
        known = data.item_index
        for name in [*self.protected, self.replacement]:
            if name is not None and name not in known:
                raise InputError(
                    f"'verified' names the unknown item {name!r}. {suggest(name, data.item_ids)}"
                )

    def generate(self, queries: Sequence[Query], context: Context) -> list[Proposal]:
        index = context.data.item_index
        protected = [index[name] for name in self.protected]
        wanted = None if self.replacement is None else index[self.replacement]
        narrowed = [query.protecting(protected) for query in queries]
        options = self if context.has("retrain") else attrs.evolve(self, budget=0)
        if self.leave_top is None:
            by_key = options._overtaking(narrowed, wanted, context)
        else:
            by_key = options._leaving(narrowed, self.leave_top, context)
        return [by_key.get(query.key, Proposal()) for query in queries]

    def _overtaking(self, queries: list[Query], wanted: int | None, context: Context) -> _ByQuery:
        hopeful = [query for query in queries if _has_a_chance(query, wanted, context)]
        if context.has("what-if"):
            proposals = [
                ExactSearch(context.probe(query), self.max_size or len(query.history), wanted).run()
                for query in hopeful
            ]
        else:
            proposals = self._by_experiments(hopeful, wanted, context) if hopeful else []
        return {query.key: proposal for query, proposal in zip(hopeful, proposals, strict=True)}

    def _leaving(self, queries: list[Query], top: int, context: Context) -> _ByQuery:
        departures = [Departure.of(query, top, self.min_leaving) for query in queries]
        hopeful = [departure for departure in departures if _may_leave(departure, context)]
        if context.has("what-if"):
            proposals = [self._leave_exactly(departure, context) for departure in hopeful]
        else:
            max_size = self.max_size or _MOST_RETRAINED_ITEMS
            proposals = search_by_tests(hopeful, max_size, self.budget, context) if hopeful else []
        return {departure.query.key: proposal for departure, proposal in zip(hopeful, proposals, strict=True)}

    def _leave_exactly(self, departure: Departure, context: Context) -> Proposal:
        query = departure.query
        return ExactLeaving(
            context.probe(query), departure, self.max_size or len(query.history), self.k
        ).run()

    def _by_experiments(self, queries: list[Query], wanted: int | None, context: Context) -> list[Proposal]:
        forecasts = [Forecast.begin(query, [] if wanted is None else [wanted]) for query in queries]
        only_rival = None if wanted is None else 1
        planner = Planner(self.max_size or _MOST_RETRAINED_ITEMS, self.item_cost, only_rival)
        self._search(Experiments(forecasts, context), planner)
        return [self._conclude(forecast, planner) for forecast in forecasts]

    def _search(self, experiments: Experiments, planner: Planner) -> None:
        """Each plan builds on all tests so far: a set that fell short grows, and one with room shrinks."""
        forecasts = experiments.forecasts
        plans = [planner.best_sets(forecast, _RIVALS_REFITTED) for forecast in forecasts]
        # Where the refit is the last word, it must be the one that `what_if` shows.
        experiments.refit(list(zip(*plans, strict=True)), anchored=not self.budget)
        for _ in range(self.budget):
            experiments.retrain([planner.best_sets(forecast, 1)[0] for forecast in forecasts])
        if not self.budget:
            experiments.refit([[planner.best_sets(forecast, 1)[0] for forecast in forecasts]], anchored=True)

    def _conclude(self, forecast: Forecast, planner: Planner) -> Proposal:
        passed = planner.passed(forecast, retrained=self.budget > 0)
        if not passed:
            return Proposal(exhausted=planner.sees_a_way(forecast))
        if self.budget:
            passed += planner.passed(forecast, retrained=False)
        # A smaller set that scored lower is less likely to hold, and must not tempt a selector.
        alternatives = tuple(other for other in passed if len(other.removed) >= len(passed[0].removed))
        query = forecast.query
        return Proposal(alternatives, protected=tuple(query.history[~query.removable].tolist()))


def _may_leave(departure: Departure, context: Context) -> bool:
    """Whether its targets are in the top, with something to remove and enough items to take their places."""
    query = departure.query
    if context.has("what-if"):
        in_play = context.data.n_items - len(set(context.eligibility.barred(query.user).tolist()))
    else:
        in_play = len(query.above) + len(query.ranking)
    return (
        departure.is_possible and bool(query.removable.any()) and in_play >= departure.top + departure.count
    )


def _has_a_chance(query: Query, wanted: int | None, context: Context) -> bool:
    """Whether there is a rival, and something to remove."""
    if not query.removable.any():
        return False
    if wanted is None:
        return len(query.ranking) > 1
    return wanted not in (query.recommended, *query.above, *context.eligibility.barred(query.user))
