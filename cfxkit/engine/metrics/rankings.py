"""The metrics of reasons methods, and of the recommender and popularity on the same candidates."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import MODEL_PREFIX, ReasonOutcome
from cfxkit.data.dataset import Dataset
from cfxkit.engine.metrics.scoreboard import Entry, Metric, plugin_metric
from cfxkit.pipeline.spec import Pipeline

_CUTOFFS = (1, 2)
_POPULAR_SHARE = 0.15
_TAIL_SHARE = 0.5

Outcomes = Mapping[int, ReasonOutcome]


def score_rankings(
    results: Mapping[str, Outcomes], pools: Mapping[str, ReasonPool], pipeline: Pipeline, context: Context
) -> dict[str, Entry]:
    if not results:
        return {}
    data = context.data
    first, any_outcomes = next(iter(results.items()))
    slates = {user: outcome.slate for user, outcome in any_outcomes.items()}
    recommender_order = {user: slate.ordered_by(slate.scores) for user, slate in slates.items()}

    def of_orders(orders: Mapping[int, Sequence[int]]) -> dict[str, Metric]:
        positives = {user: outcome.positives for user, outcome in any_outcomes.items()}
        agreeing = {user: order[:1] == recommender_order[user][:1] for user, order in orders.items()}
        measured = accuracy(orders, positives, data) if pipeline.candidates.from_test(data) else {}
        return measured | {"agreement@1": Metric.of(agreeing, is_rate=True)}

    entries = {}
    baseline = pipeline.baseline_for(first)
    for name, outcomes in results.items():
        found = {user: outcome for user, outcome in outcomes.items() if outcome.status == "found"}
        metrics = {"found_rate": Metric.of({user: user in found for user in outcomes}, is_rate=True)}
        metrics |= of_orders({user: outcome.ranking.items for user, outcome in outcomes.items()})
        if name in pools:
            metrics |= _of_reasons(outcomes, pools[name])
        shifts = {user: _rank_shift(outcome) for user, outcome in found.items() if outcome.control}
        if shifts:
            metrics["rank_shift"] = Metric.of(shifts)
        for component in pipeline.evaluate.metrics_for(pipeline.methods[name]):
            metrics[component.label] = plugin_metric(
                component, list(found.values()), attrs.evolve(context, reasons=pools.get(name))
            )
        entries[name] = Entry(metrics, baseline)
    by_popularity = {
        user: slate.ordered_by(data.popularity[slate.candidates]) for user, slate in slates.items()
    }
    for name, orders in ((pipeline.recommender.name, recommender_order), ("popularity", by_popularity)):
        entries[MODEL_PREFIX + name] = Entry(of_orders(orders), baseline)
    return entries


def accuracy(
    orders: Mapping[int, Sequence[int]], positives: Mapping[int, Sequence[int]], data: Dataset
) -> dict[str, Metric]:
    """For a group of items, only its positives are relevant, and only users who have one count."""
    place = np.argsort(np.argsort(-data.item_counts, kind="stable")) / data.n_items
    groups = {"": place >= 0, "_popular": place < _POPULAR_SHARE, "_tail": place >= 1 - _TAIL_SHARE}
    metrics = {}
    for suffix, members in groups.items():
        relevant = {}
        for user, items in positives.items():
            wanted = [item for item in items if members[item]]
            if wanted:
                relevant[user] = wanted
        for cutoff in _CUTOFFS:
            discounts = [1 / math.log2(rank + 2) for rank in range(cutoff)]
            hit = {}
            recall = {}
            ndcg = {}
            for user, wanted in relevant.items():
                gains = [gain for item, gain in zip(orders[user], discounts, strict=False) if item in wanted]
                hit[user] = bool(gains)
                recall[user] = len(gains) / len(wanted)
                ndcg[user] = sum(gains) / sum(discounts[: len(wanted)])
            metrics[f"hit@{cutoff}{suffix}"] = Metric.of(hit, is_rate=True)
            metrics[f"recall@{cutoff}{suffix}"] = Metric.of(recall)
            metrics[f"ndcg@{cutoff}{suffix}"] = Metric.of(ndcg)
    return metrics


def _of_reasons(outcomes: Outcomes, pool: ReasonPool) -> dict[str, Metric]:
    chosen = {
        user: [pool.index[text] for text in outcome.reasons]
        for user, outcome in outcomes.items()
        if outcome.reasons
    }
    uses = Counter(reason for reasons in chosen.values() for reason in reasons)

    def variety(reasons: list[int]) -> float:
        count = len(reasons)
        total = pool.vectors[reasons].sum(0, dtype=float)
        return 1 - (total @ total - count) / (count * (count - 1)) if count > 1 else math.nan

    return {
        "commonness": Metric.of({user: pool.commonness[reasons].mean() for user, reasons in chosen.items()}),
        "variety": Metric.of({user: variety(reasons) for user, reasons in chosen.items()}),
        "distinctness": Metric.of(
            {user: sum(1 / uses[at] for at in reasons) / len(reasons) for user, reasons in chosen.items()}
        ),
    }


def _rank_shift(outcome: ReasonOutcome) -> float:
    if not (outcome.control and outcome.control.items):
        return math.nan
    return float(np.abs(np.argsort(outcome.ranking.items) - np.argsort(outcome.control.items)).mean())
