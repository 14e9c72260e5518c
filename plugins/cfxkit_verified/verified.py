"""The `verified` generator."""

from collections.abc import Sequence
from typing import ClassVar

import attrs
from attrs import frozen, validators

from cfxkit import Capability, Context, Dataset, InputError, Proposal, Query, option, suggest
from cfxkit_verified.experiments import RETRAININGS_PER_STEP, Experiments
from cfxkit_verified.forecast import Forecast
from cfxkit_verified.planning import Planner

_RIVALS_REFITTED = 2


@frozen
class Verified:
    """Searches for a small set that really changes the recommendation, testing by refit and retraining."""

    k: int = option(20, "Rivals come from ranks 2 to k.", validators.ge(2), validators.le(200))
    max_size: int = option(20, "The most items in a set.", validators.ge(1))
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

    needs: ClassVar[frozenset[Capability]] = frozenset({"refit", "retrain"})
    whole_run: ClassVar[bool] = True

    @property
    def depth(self) -> int:
        return self.k

    @property
    def retrainings(self) -> int:
        return self.budget * RETRAININGS_PER_STEP

    def validate(self, data: Dataset) -> None:
        known = set(data.item_ids)
        for name in [*self.protected, self.replacement]:
            if name is not None and name not in known:
                raise InputError(
                    f"'verified' names the unknown item {name!r}. {suggest(name, data.item_ids)}"
                )

    def generate(self, queries: Sequence[Query], context: Context) -> list[Proposal]:
        index = {name: item for item, name in enumerate(context.data.item_ids)}
        protected = [index[name] for name in self.protected]
        wanted = None if self.replacement is None else index[self.replacement]
        forecasts = [forecast for query in queries if (forecast := _start(query, protected, wanted))]
        proposals = {}
        if forecasts:
            planner = Planner(self.max_size, self.item_cost, only_rival=None if wanted is None else 1)
            self._search(Experiments(forecasts, context), planner)
            proposals = {forecast.query.user: self._conclude(forecast, planner) for forecast in forecasts}
        return [proposals.get(query.user, Proposal()) for query in queries]

    def _search(self, experiments: Experiments, planner: Planner) -> None:
        """Each plan builds on all tests so far: a set that fell short grows, and one with room shrinks."""
        forecasts = experiments.forecasts
        plans = [planner.best_sets(forecast, _RIVALS_REFITTED) for forecast in forecasts]
        experiments.refit(list(zip(*plans, strict=True)))
        for _ in range(self.budget):
            experiments.retrain([planner.best_sets(forecast, 1)[0] for forecast in forecasts])
        if not self.budget:
            experiments.refit([[planner.best_sets(forecast, 1)[0] for forecast in forecasts]])

    def _conclude(self, forecast: Forecast, planner: Planner) -> Proposal:
        if not (passed := planner.passed(forecast, retrained=self.budget > 0)):
            return Proposal(exhausted=planner.sees_a_way(forecast))
        if self.budget:
            passed += planner.passed(forecast, retrained=False)
        # A smaller set that scored lower is less likely to hold, and must not tempt a selector.
        alternatives = tuple(other for other in passed if len(other.removed) >= len(passed[0].removed))
        query = forecast.query
        return Proposal(alternatives, protected=tuple(query.history[~query.removable].tolist()))


def _start(query: Query, protected: list[int], wanted: int | None) -> Forecast | None:
    """None where there is no rival, or nothing to remove."""
    query = query.protecting(protected)
    if len(query.ranking) < 2 or not query.removable.any() or wanted in (query.recommended, *query.history):
        return None
    return Forecast.begin(query, [] if wanted is None else [wanted])
