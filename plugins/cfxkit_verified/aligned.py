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
    """Among sets that hold and in which every item helps, the one whose popularity best fits the history."""

    slack: int = option(
        1, "How many more items than the generator's smallest set a set may have.", validators.ge(0)
    )
    weight: float = option(
        2.0, "How much fit counts against the chance that the set holds.", validators.ge(0)
    )
    budget: int = option(
        2,
        "Search steps of 16 shared retrainings each, or of one refit.",
        validators.ge(1),
        validators.le(100),
    )

    needs = ({"what-if"}, {"refit", "retrain"}, {"refit"})
    whole_run = "retrain"
    depth = 5

    @property
    def retrainings(self) -> int:  # type: ignore[override]
        return self.budget * RETRAININGS_PER_STEP

    def select(
        self, queries: Sequence[Query], proposals: Sequence[Proposal], context: Context
    ) -> list[Candidate | None]:
        exact = context.has("what-if")
        choices: dict[tuple[int, int], Candidate | None] = {}
        searches = []
        price = 0 if exact else self.weight / _taste_variance(context.data)
        for query, proposal in zip(queries, proposals, strict=True):
            favoured = proposal.candidates[0]
            alike = [candidate for candidate in proposal.candidates if _kind(candidate) == _kind(favoured)]
            if not _can_be_aligned(favoured, exact):
                choices[query.key] = favoured
            elif exact:
                offsets = _offsets(query, context.data)
                choices[query.key] = align(context.probe(query), alike, offsets, self.slack)
            elif len(query.ranking) > 1:
                searches.append(_Search(query, alike, self.slack, price, context.data))
        if searches:
            self._run(searches, context)
        for search in searches:
            choices[search.forecast.query.key] = search.choice(retrained=context.has("retrain"))
        return [choices.get(query.key) for query in queries]

    def _run(self, searches: Sequence["_Search"], context: Context) -> None:
        experiments = Experiments([search.forecast for search in searches], context)
        proposed = [search.starts[0][0] for search in searches]
        if context.has("retrain"):
            if not all(search.forecast.tests for search in searches):
                experiments.refit([proposed])
            for _ in range(self.budget):
                experiments.retrain([search.next_set() for search in searches])
        else:
            # Where the refit is the last word, it must be the one that `what_if` shows.
            experiments.refit([proposed], anchored=True)
            for _ in range(self.budget):
                experiments.refit([[search.next_set() for search in searches]], anchored=True)


def _kind(candidate: Candidate) -> tuple[object, ...]:
    """Sets of one kind make the same claim, but for their replacements."""
    return candidate.supports, candidate.leave_top, candidate.leaving, candidate.added


def _can_be_aligned(candidate: Candidate, exact: bool) -> bool:
    """Any other claim is passed on as the generator made it."""
    if candidate.supports or candidate.leaving or candidate.added:
        return False
    return exact or candidate.leave_top is None


class _Search:
    """One user's search, from the generator's sets and for the generator's replacements."""

    def __init__(
        self, query: Query, candidates: Sequence[Candidate], slack: int, price: float, data: Dataset
    ) -> None:
        by_size = sorted(candidates, key=lambda candidate: len(candidate.removed))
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
        self._proposed = [candidate for candidate, _ in claims]

    def next_set(self) -> tuple[int, ...]:
        gains = self.forecast.gains()
        found = [
            self._fit.improve(removed, rival, gains[rival], self._most) for removed, rival in self.starts
        ]
        return max(found, key=lambda pair: pair[1])[0]

    def choice(self, retrained: bool) -> Candidate | None:
        """The best set that holds on all the evidence, or else one that passed the generator's retraining.

        Either way, each of its items helps.
        """
        forecast = self.forecast
        gains = forecast.gains()
        held = [
            (self._fit.of_tested(test.removed, rival, gains[rival]), test, rival)
            for test in forecast.tried(retrained)
            for rival in dict.fromkeys(rival for _, rival in self.starts)
            if forecast.holds(test)[rival] and self._fit.all_help(test.removed, rival)
        ]
        if held:
            _, test, rival = max(held, key=lambda found: found[0])
            return forecast.candidate(test, rival)
        for candidate, start in zip(self._proposed, self.starts, strict=True):
            if candidate.holds and candidate.evidence == "retrained" and self._fit.all_help(*start):
                return candidate
        return None


def _offsets(query: Query, data: Dataset) -> Floats:
    offsets: Floats = data.popularity[query.history] - data.history_popularity[query.user]
    return offsets


def _taste_variance(data: Dataset) -> float:
    """How much popularity varies within a history: the scale on which a distance is large or small."""
    return float(np.mean(data.train.mean(data.popularity**2) - data.history_popularity**2)) + 1e-12
