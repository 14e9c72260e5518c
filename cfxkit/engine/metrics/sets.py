"""The metrics of counterfactual methods. Rates count all queries, and the others those with a set.

A user counts once, with the mean over that user's queries.
"""

from collections.abc import Callable, Mapping, Sequence

from cfxkit.components.context import Context
from cfxkit.components.records import Outcome, Verdict
from cfxkit.engine.metrics.scoreboard import Entry, Metric, plugin_metric
from cfxkit.pipeline.spec import Evaluation, Pipeline
from cfxkit.results.claims import ClaimKind


def score_sets(
    results: Mapping[str, Sequence[Outcome]], pipeline: Pipeline, context: Context
) -> dict[str, Entry]:
    entries = {}
    for name, outcomes in results.items():
        found = [outcome for outcome in outcomes if outcome.chosen]
        advised = [outcome for outcome in outcomes if outcome.recommended is not None]
        metrics = {
            "found_rate": _rate(outcomes, lambda outcome: outcome.chosen is not None),
            "size": _mean(found, lambda outcome: len(outcome.claim.removed) + len(outcome.claim.added)),
            **_of_verdicts(outcomes, found, pipeline.evaluate),
            **_of_support([outcome for outcome in found if outcome.claim.aim == "support"]),
        }
        for component in pipeline.evaluate.metrics_for(pipeline.methods[name]):
            counted = advised if component.registration.kind == "quality-metric" else found
            metrics[component.label] = plugin_metric(component, counted, context)
        claim = ClaimKind.of(outcome.claim for outcome in found)
        entries[name] = Entry(metrics, pipeline.baseline_for(name), claim)
    return entries


def _of_verdicts(
    outcomes: Sequence[Outcome], found: Sequence[Outcome], settings: Evaluation
) -> dict[str, Metric]:
    aims = {outcome.claim.aim for outcome in found}
    # A method whose sets claim no change has nothing that could be true.
    if settings.verify == "none" or aims == {None}:
        return {}

    def passing(test: Callable[[Verdict], bool]) -> Metric:
        return _rate(outcomes, lambda outcome: outcome.verdict is not None and test(outcome.verdict))

    metrics = {"caused_rate": passing(lambda verdict: verdict.caused)}
    # A score that falls is measured against the placebo already, and only a replacement can come first.
    if aims != {"support"}:
        metrics["true_rate"] = passing(lambda verdict: verdict.true)
        if not aims or "overtake" in aims:
            metrics["top1_rate"] = passing(lambda verdict: verdict.top1)
        metrics["placebo_rate"] = passing(lambda verdict: verdict.placebo)
    if settings.retrain.random_control:
        metrics["random_rate"] = passing(lambda verdict: verdict.random)
    firsts = [outcome for outcome in found if not outcome.above and outcome.rank_in_placebo is not None]
    if firsts:
        metrics["displaced_rate"] = _rate(firsts, lambda outcome: outcome.rank_in_placebo != 1)
    return metrics


def _of_support(supported: Sequence[Outcome]) -> dict[str, Metric]:
    if not supported:
        return {}
    ranked = [outcome for outcome in supported if outcome.rank_without is not None]
    tested_alone = [outcome for outcome in supported if outcome.enough is not None]
    return {
        "rank_fell_rate": _rate(ranked, lambda outcome: outcome.rank_fell),
        "enough_rate": _rate(tested_alone, lambda outcome: bool(outcome.enough)),
        "thin_rate": _rate(supported, lambda outcome: outcome.claim.thin),
    }


def _rate(outcomes: Sequence[Outcome], passes: Callable[[Outcome], bool]) -> Metric:
    return Metric.over_queries(outcomes, list(map(passes, outcomes)), is_rate=True)


def _mean(outcomes: Sequence[Outcome], value: Callable[[Outcome], float]) -> Metric:
    return Metric.over_queries(outcomes, list(map(value, outcomes)))
