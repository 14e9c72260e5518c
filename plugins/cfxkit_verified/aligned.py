"""The `aligned` selector."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen, validators

from cfxkit import Candidate, Context, Dataset, Floats, Proposal, Query, Selector, option
from cfxkit_verified.exact_alignment import align
from cfxkit_verified.experiments import RETRAININGS_PER_STEP, Experiments
from cfxkit_verified.forecast import Forecast
from cfxkit_verified.swapping import Fit


@frozen
class Aligned(Selector):
    """Among sets that hold, the one whose popularity best matches the user's history."""

    slack: int = option(1, "How many items may be added to the smallest set.", validators.ge(0))
    weight: float = option(
        2.0, "How much fit counts against the chance that the set holds.", validators.ge(0)
    )
    budget: int = option(
        2, "Search steps of 16 shared retrainings each.", validators.ge(1), validators.le(100)
    )

    needs = ({"what-if"}, {"refit", "retrain"})
    whole_run = "retrain"
    depth = 5

    @property
    def retrainings(self) -> int:  # type: ignore[override]
        return self.budget * RETRAININGS_PER_STEP

    def select(
        self, queries: Sequence[Query], proposals: Sequence[Proposal], context: Context
    ) -> list[Candidate | None]:
        if context.has("what-if"):
            return [
                align(context.probe(query), proposal, _offsets(query, context.data), self.slack)
                for query, proposal in zip(queries, proposals, strict=True)
            ]
        price = self.weight / _taste_variance(context.data)
        searches = [
            _Search(query, proposal, self.slack, price, context.data)
            for query, proposal in zip(queries, proposals, strict=True)
            if len(query.ranking) > 1
        ]
        if searches:
            experiments = Experiments([search.forecast for search in searches], context)
            if not all(search.forecast.tests for search in searches):
                experiments.refit([[search.starts[0][0] for search in searches]])
            for _ in range(self.budget):
                experiments.retrain([search.next_set() for search in searches])
        choices = {search.forecast.query.key: search.choice() for search in searches}
        return [choices.get(query.key) for query in queries]


class _Search:
    """One user's search, from the generator's sets and for the generator's replacements."""

    def __init__(self, query: Query, proposal: Proposal, slack: int, price: float, data: Dataset) -> None:
        by_size = sorted(proposal.candidates, key=lambda candidate: len(candidate.removed))
        self._most = len(by_size[0].removed) + slack
        # A set that claims no change may be for any of the next few items.
        claims = [
            (candidate, item)
            for candidate in by_size
            if len(candidate.removed) <= self._most
            for item in (
                query.ranking[1:].tolist() if candidate.replacement is None else [candidate.replacement]
            )
        ]
        self.forecast = Forecast.begin(query, [item for _, item in claims])
        self.starts: list[tuple[tuple[int, ...], int]] = []
        """Positions in the history, and a rival's position in the forecast."""
        for candidate, item in claims:
            removed = tuple(np.flatnonzero(np.isin(query.history, candidate.removed)).tolist())
            self.starts.append((removed, self.forecast.items.tolist().index(item)))
            self.forecast.adopt(candidate, *self.starts[-1])
        self._fit = Fit(self.forecast, _offsets(query, data), price)
        self._fallback = next((c for c, _ in claims if c.holds and c.evidence == "retrained"), None)

    def next_set(self) -> tuple[int, ...]:
        gains = self.forecast.gains()
        found = [
            self._fit.improve(removed, rival, gains[rival], self._most) for removed, rival in self.starts
        ]
        return max(found, key=lambda pair: pair[1])[0]

    def choice(self) -> Candidate | None:
        """The best set that holds on all the evidence, or else one that passed the generator's check."""
        forecast, gains = self.forecast, self.forecast.gains()
        held = [
            (self._fit.of_tested(test.removed, rival, gains[rival]), test, rival)
            for test in forecast.tried(retrained=True)
            for rival in dict.fromkeys(rival for _, rival in self.starts)
            if forecast.holds(test)[rival]
        ]
        return forecast.candidate(*max(held, key=lambda found: found[0])[1:]) if held else self._fallback


def _offsets(query: Query, data: Dataset) -> Floats:
    offsets: Floats = data.popularity[query.history] - data.history_popularity[query.user]
    return offsets


def _taste_variance(data: Dataset) -> float:
    """How much popularity varies within a history: the scale on which a distance is large or small."""
    return float(np.mean(data.train.mean(data.popularity**2) - data.history_popularity**2)) + 1e-12
