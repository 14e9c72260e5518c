"""The metrics of counterfactual methods. Rates count all users asked about, the others those with a set."""

from collections.abc import Mapping

from cfxkit.components.context import Context
from cfxkit.components.records import Outcome
from cfxkit.engine.metrics.scoreboard import Entry, Metric, plugin_metric
from cfxkit.pipeline.spec import Pipeline

_VERDICTS = ("caused", "true", "top1", "placebo")


def score_sets(
    results: Mapping[str, Mapping[int, Outcome]], pipeline: Pipeline, context: Context
) -> dict[str, Entry]:
    settings = pipeline.evaluate
    verdicts = list(_VERDICTS)
    if settings.retrain.random_control:
        verdicts.append("random")
    entries = {}
    for name, outcomes in results.items():
        found = {user: outcome for user, outcome in outcomes.items() if outcome.chosen}
        advised = {user: outcome for user, outcome in outcomes.items() if outcome.recommended is not None}
        metrics = {
            "found_rate": Metric.of({user: user in found for user in outcomes}, is_rate=True),
            "size": Metric.of({user: len(outcome.removed) for user, outcome in found.items()}),
        }
        # A method whose sets claim no change has nothing that could be true.
        if settings.verify != "none" and (not found or any(outcome.verdict for outcome in found.values())):
            for verdict in verdicts:
                passed = {
                    user: getattr(outcome.verdict, verdict, False) for user, outcome in outcomes.items()
                }
                metrics[f"{verdict}_rate"] = Metric.of(passed, is_rate=True)
        for component in settings.metrics_for(pipeline.methods[name]):
            counted = advised if component.registration.kind == "quality-metric" else found
            metrics[component.label] = plugin_metric(component, counted, context)
        entries[name] = Entry(metrics, pipeline.baseline_for(name))
    return entries
