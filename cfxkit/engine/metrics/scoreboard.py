"""Measures each method in each cohort, and compares it with its baseline."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import field, frozen

from cfxkit.base.arrays import Floats, Indices
from cfxkit.components.context import Context
from cfxkit.components.records import EVERYONE
from cfxkit.engine import guards
from cfxkit.pipeline.component import Component
from cfxkit.results.claims import ClaimKind, comparable
from cfxkit.results.records import Caveat, Comparison, Measurement
from cfxkit.results.statistics import Resampler, Summary, only_mean, paired_test


@frozen
class Metric:
    """One metric of one method."""

    users: frozenset[int]
    """Those who count."""
    values: Callable[[list[int]], Floats]
    """[users, m] for some of them."""
    is_rate: bool = False
    """Whether each value is a yes or a no."""
    summary: Summary = only_mean
    caveat: Callable[[Floats], str | None] = lambda means: None
    note: str | None = None

    @classmethod
    def of(cls, by_user: Mapping[int, float], is_rate: bool = False, note: str | None = None) -> "Metric":
        """A plain mean. Users with NaN do not count."""
        counted = frozenset(user for user, value in by_user.items() if math.isfinite(value))
        return cls(
            counted,
            lambda users: np.array([by_user[user] for user in users], float)[:, None],
            is_rate,
            note=note,
        )

    @classmethod
    def over_queries(
        cls, outcomes: Sequence[Any], values: Iterable[float], is_rate: bool = False, note: str | None = None
    ) -> "Metric":
        """Each user's value is the mean over that user's outcomes, so that intervals resample users."""
        by_user: dict[int, list[float]] = defaultdict(list)
        for outcome, value in zip(outcomes, values, strict=True):
            if math.isfinite(value):
                by_user[outcome.user].append(value)
        means = {user: sum(found) / len(found) for user, found in by_user.items()}
        return cls.of(means, is_rate and all(len(found) == 1 for found in by_user.values()), note)


@frozen
class Entry:
    metrics: Mapping[str, Metric]
    baseline: str
    claim: ClaimKind = field(factory=ClaimKind)


@frozen
class Scoreboard:
    metrics: list[Measurement] = field(factory=list)
    comparisons: list[Comparison] = field(factory=list)
    caveats: list[Caveat] = field(factory=list)
    notes: list[str] = field(factory=list)
    by_user: dict[tuple[str, str], dict[int, float]] = field(factory=dict)
    """By method and metric, for those that are plain means."""


def plugin_metric(component: Component[Any], outcomes: Sequence[Any], context: Context) -> Metric:
    """`outcomes` are those that may count."""
    bound = component.bind(context)
    if component.registration.kind == "quality-metric":
        values = guards.per_user(component, bound, outcomes)[:, 0].tolist() if outcomes else []
        return Metric.over_queries(outcomes, values, note=guards.call(component, "note", bound))
    by_user: dict[int, list[Any]] = defaultdict(list)
    for outcome in outcomes:
        by_user[outcome.user].append(outcome)

    def user_means(users: list[int]) -> Floats:
        rows = guards.per_user(component, bound, [outcome for user in users for outcome in by_user[user]])
        return _means_of_runs(rows, np.array([len(by_user[user]) for user in users]))

    summary = partial(guards.call, component, "summarise") if component.implements("summarise") else only_mean
    return Metric(
        frozenset(by_user), user_means, summary=summary, caveat=partial(guards.call, component, "caveat")
    )


def _means_of_runs(rows: Floats, lengths: Indices) -> Floats:
    """The mean of each run of consecutive `rows`, which may be sparse."""
    if lengths.max() == 1:
        return rows
    from scipy import sparse

    shares = np.repeat(1 / lengths, lengths)
    means: Floats = sparse.csr_array((shares, np.arange(len(shares)), np.append(0, lengths.cumsum()))) @ rows
    return means


def measure(entries: Mapping[str, Entry], cohorts: Mapping[int, str], seed: int) -> Scoreboard:
    notes = dict.fromkeys(metric.note for entry in entries.values() for metric in entry.metrics.values())
    board = Scoreboard(notes=[note for note in notes if note])
    resampler = Resampler(seed)
    for cohort in dict.fromkeys([EVERYONE, *sorted(cohorts.values())]):
        users = [user for user, label in cohorts.items() if cohort in (EVERYONE, label)]
        for method, entry in entries.items():
            for name, metric in entry.metrics.items():
                _measure_one(board, resampler, metric, users, (method, cohort, name))
                baseline = _baseline(entries, entry, name)
                other = entries[baseline].metrics.get(name)
                if other and method != baseline:
                    _compare(board, resampler, metric, other, users, (method, baseline, cohort, name))
    return board


def _baseline(entries: Mapping[str, Entry], entry: Entry, metric: str) -> str:
    """Where the baseline's claim rules a test out, the first method that makes the same kind of claim."""
    if comparable(metric, entry.claim, entries[entry.baseline].claim):
        return entry.baseline
    return next(method for method, peer in entries.items() if peer.claim == entry.claim)


def _measure_one(
    board: Scoreboard,
    resampler: Resampler,
    metric: Metric,
    users: Sequence[int],
    labels: tuple[str, str, str],
) -> None:
    counted = [user for user in users if user in metric.users]
    if not counted:
        board.metrics.append(Measurement(*labels, None, None, None, 0))
        return
    values = metric.values(counted)
    board.metrics.append(Measurement(*labels, *resampler.interval(values, metric.summary), len(counted)))
    method, cohort, name = labels
    if cohort == EVERYONE and metric.summary is only_mean:
        board.by_user[method, name] = dict(zip(counted, values[:, 0].tolist(), strict=True))
    if text := metric.caveat(values.mean(0)):
        board.caveats.append(Caveat(*labels, text))


def _compare(
    board: Scoreboard,
    resampler: Resampler,
    metric: Metric,
    baseline: Metric,
    users: Sequence[int],
    labels: tuple[str, str, str, str],
) -> None:
    both = [user for user in users if user in metric.users and user in baseline.users]
    if not both:
        return
    first = metric.values(both)
    second = baseline.values(both)
    if metric.caveat(first.mean(0)) or metric.caveat(second.mean(0)):
        return
    test = paired_test(labels, first, second, resampler, metric.is_rate and baseline.is_rate, metric.summary)
    if test:
        board.comparisons.append(test)
