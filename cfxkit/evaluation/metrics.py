"""Measures each method in each cohort, and compares it with the baseline."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from attrs import field, frozen

from cfxkit.arrays import Floats
from cfxkit.config.component import Component
from cfxkit.config.pipeline import EVERYONE, Evaluation
from cfxkit.context import Context
from cfxkit.evaluation.resampling import Resampler, Summary, mcnemar_p, only_mean
from cfxkit.protocols import BiasMetric
from cfxkit.records import Outcome
from cfxkit.results import Caveat, Comparison, Measurement

_VERDICTS = ("caused", "true", "top1", "placebo", "random")


@frozen
class Scoreboard:
    metrics: list[Measurement] = field(factory=list)
    comparisons: list[Comparison] = field(factory=list)
    caveats: list[Caveat] = field(factory=list)


@frozen
class _Metric:
    name: str
    per_user: Callable[[Sequence[Outcome]], Floats]
    """[users, m]"""
    is_rate: bool = False
    """A rate is a share of all users asked about. Other metrics count only users with a set."""
    needs_verdicts: bool = False
    summary: Summary = only_mean
    caveat: Callable[[Floats], str | None] = lambda means: None

    def counts(self, outcome: Outcome) -> bool:
        return self.is_rate or outcome.chosen is not None


def measure(
    outcomes: Mapping[str, Mapping[int, Outcome]],
    cohorts: Mapping[int, str],
    settings: Evaluation,
    context: Context,
) -> Scoreboard:
    metrics = [
        _Metric("found_rate", partial(_column, lambda outcome: outcome.chosen is not None), is_rate=True),
        _Metric(
            "size", partial(_column, lambda outcome: len(outcome.chosen.removed) if outcome.chosen else 0)
        ),
        *(
            _Metric(
                f"{name}_rate", partial(_column, partial(_verdict, name)), is_rate=True, needs_verdicts=True
            )
            for name in _VERDICTS
            if name != "random" or settings.retrain.random_control
        ),
        *(_from_plugin(component, context) for component in settings.metrics),
    ]
    board, resampler = Scoreboard(), Resampler(context.seed)
    # A method whose sets claim no change has nothing that could be true.
    judged = {
        method: settings.verify != "none"
        and (any(row.verdict for row in results.values()) or not any(row.chosen for row in results.values()))
        for method, results in outcomes.items()
    }
    for cohort in dict.fromkeys([EVERYONE, *sorted(cohorts.values())]):
        users = [user for user, label in cohorts.items() if cohort in (EVERYONE, label)]
        for method, results in outcomes.items():
            own = [results[user] for user in users]
            for metric in metrics:
                if judged[method] or not metric.needs_verdicts:
                    _measure_one(board, resampler, metric, own, method, cohort)
            if settings.baseline and method != settings.baseline:
                pairs = [(results[user], outcomes[settings.baseline][user]) for user in users]
                for metric in metrics:
                    if (judged[method] and judged[settings.baseline]) or not metric.needs_verdicts:
                        _compare(board, resampler, metric, pairs, method, settings.baseline, cohort)
    return board


def _measure_one(
    board: Scoreboard,
    resampler: Resampler,
    metric: _Metric,
    outcomes: list[Outcome],
    method: str,
    cohort: str,
) -> None:
    if not (counted := list(filter(metric.counts, outcomes))):
        board.metrics.append(Measurement(method, cohort, metric.name, None, None, None, 0))
        return
    values = metric.per_user(counted)
    board.metrics.append(
        Measurement(method, cohort, metric.name, *resampler.interval(values, metric.summary), len(counted))
    )
    if text := metric.caveat(values.mean(0)):
        board.caveats.append(Caveat(method, cohort, metric.name, text))


def _compare(
    board: Scoreboard,
    resampler: Resampler,
    metric: _Metric,
    pairs: list[tuple[Outcome, Outcome]],
    method: str,
    baseline: str,
    cohort: str,
) -> None:
    if not (pairs := [pair for pair in pairs if metric.counts(pair[0]) and metric.counts(pair[1])]):
        return
    first, second = (metric.per_user(side) for side in zip(*pairs, strict=True))
    if metric.caveat(first.mean(0)) or metric.caveat(second.mean(0)):
        return
    p = mcnemar_p(first, second) if metric.is_rate else resampler.permutation_p(first, second, metric.summary)
    difference = resampler.difference(first, second, metric.summary)
    board.comparisons.append(
        Comparison(
            method,
            baseline,
            cohort,
            metric.name,
            *difference,
            p,
            len(pairs),
            "mcnemar" if metric.is_rate else "permutation",
        )
    )


def _column(value: Callable[[Outcome], float], outcomes: Sequence[Outcome]) -> Floats:
    return np.array([value(outcome) for outcome in outcomes], float)[:, None]


def _verdict(name: str, outcome: Outcome) -> bool:
    return bool(outcome.verdict and getattr(outcome.verdict, name))


def _from_plugin(component: Component[BiasMetric], context: Context) -> _Metric:
    own, metric = context.for_component(component), component.instance

    def per_user(outcomes: Sequence[Outcome]) -> Floats:
        with component.blamed():
            return np.asarray(metric.per_user(outcomes, own), float).reshape(len(outcomes), -1)

    return _Metric(
        component.name,
        per_user,
        summary=getattr(metric, "summarise", only_mean),
        caveat=getattr(metric, "caveat", lambda means: None),
    )
