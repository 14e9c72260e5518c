"""Figures of counterfactual methods: their truth, their sizes and their items' popularity."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cfxkit.components.records import EVERYONE
from cfxkit.data.dataset import Dataset
from cfxkit.report.canvas import COLOURS, GREY, Legend, Plot, draw, styles
from cfxkit.report.grids import distinct, slug
from cfxkit.results.claims import claim_kinds
from cfxkit.results.records import Explanation, Measurement, Run

_TRUTH = {
    "caused_rate": "Holds",
    "true_rate": "True: without the set",
    "placebo_rate": "Placebo: whole history",
    "random_rate": "Without a random set",
}


def truth_plots(run: Run) -> list[Plot]:
    """One for each kind of claim."""
    kinds = claim_kinds(run)
    by_kind = defaultdict(list)
    for row in run.metrics:
        if row.cohort == EVERYONE and row.metric in _TRUTH and row.n:
            by_kind[kinds[row.method]].append(row)
    plots = []
    for number, (kind, rows) in enumerate(by_kind.items(), 1):
        name = "truth" if number == 1 else f"truth-{number}"
        plots.append(_truth_plot(name, str(kind), rows))
    return plots


def _truth_plot(name: str, claim: str, rates: Sequence[Measurement]) -> Plot:
    methods = distinct(row.method for row in rates)
    metrics = distinct(row.metric for row in rates)
    marks = dict(zip(_TRUTH, styles(), strict=False))

    def paint(axes: Axes) -> Legend:
        legend = []
        for offset, metric in zip(np.linspace(-0.27, 0.27, len(metrics)), metrics, strict=True):
            style = marks[metric]
            rows = [row for row in rates if row.metric == metric]
            places = np.array([methods.index(row.method) for row in rows]) + offset
            value, low, high = np.array([[row.value, row.low, row.high] for row in rows], float).T
            axes.hlines(places, low, high, style["color"])
            legend.append((axes.plot(value, places, linestyle="", clip_on=False, **style)[0], _TRUTH[metric]))
        for between in range(1, len(methods)):
            axes.axhline(between - 0.5, color="#d5dae1", linewidth=0.8)
        axes.set(xlim=(0, 1), xlabel="Share of recommendations, with 95% interval")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        return legend

    description = f"For each method, how often {claim} without its set, beside the controls"
    keys = [_TRUTH[metric] for metric in metrics]
    return draw(name, description, paint, methods, 0.72, keys, claim.capitalize())


def size_plots(rows: Sequence[Explanation]) -> list[Plot]:
    sizes = defaultdict(list)
    for row in rows:
        if row.removed or row.added:
            sizes[row.method].append(len(row.removed) + len(row.added))

    def paint(axes: Axes) -> Legend:
        _boxes(axes, list(sizes.values()), [COLOURS[0]] * len(sizes))
        axes.set(xlabel="Items in a set", xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        return []

    if not sizes:
        return []
    return [draw("sizes", "The spread of set sizes for each method", paint, list(sizes), title="Set sizes")]


def by_cohort(rows: Sequence[Explanation]) -> dict[str, list[Explanation]]:
    """Users in no cohort are shown only if there is none."""
    cohorts = sorted({row.cohort for row in rows} - {EVERYONE}) or [EVERYONE]
    return {cohort: [row for row in rows if row.cohort == cohort] for cohort in cohorts}


def popularity_spreads(rows: Sequence[Explanation], data: Dataset) -> list[tuple[str, list[float]]]:
    """For histories, recommendations and each method's sets: each user's mean popularity."""
    popularity = data.popularity.tolist()
    index = data.item_index
    # By user, each recommendation once, however many methods explain it.
    advised: dict[str, dict[str, float]] = defaultdict(dict)
    sets: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row.recommended is not None:
            advised[row.user][row.recommended] = popularity[index[row.recommended]]
        if row.removed:
            sets[row.method][row.user].append(fmean([popularity[index[item]] for item in row.removed]))
    if not advised:
        return []
    return [
        ("Histories", data.history_popularity[[data.user_index[user] for user in advised]].tolist()),
        ("Recommendations", [fmean(items.values()) for items in advised.values()]),
        *((method, list(map(fmean, by_user.values()))) for method, by_user in sets.items()),
    ]


def popularity_plots(rows: Sequence[Explanation], data: Dataset) -> list[Plot]:
    spreads = {cohort: popularity_spreads(members, data) for cohort, members in by_cohort(rows).items()}
    spreads = {cohort: spread for cohort, spread in spreads.items() if spread}
    tops = [np.quantile(values, 0.95) for spread in spreads.values() for _, values in spread]
    highest = max(tops, default=0)

    def paint(cohort: str, axes: Axes) -> Legend:
        values = [sample for _, sample in spreads[cohort]]
        _boxes(axes, values, [GREY, COLOURS[1], *[COLOURS[0]] * (len(values) - 2)])
        axes.axvline(float(np.median(values[0])), color=GREY, linestyle=":", linewidth=1.2)
        axes.set(
            xlim=(0, 1.05 * highest or 1),
            xlabel="Mean popularity for a user",
        )
        return []

    return [
        draw(
            f"popularity-{slug(cohort, list(spreads))}",
            f"Popularity of histories, recommendations and explanations, for {cohort} users",
            partial(paint, cohort),
            [name for name, _ in spread],
            title=f"{cohort.capitalize()} users",
        )
        for cohort, spread in spreads.items()
    ]


def _boxes(axes: Axes, samples: Sequence[Sequence[float]], colours: Sequence[str]) -> None:
    """The 5th to the 95th percentile, the middle half, and the median."""
    low, first, median, third, high = np.array(
        [np.quantile(sample, [0.05, 0.25, 0.5, 0.75, 0.95]) for sample in samples]
    ).T
    places = np.arange(len(samples))
    axes.hlines(places, low, high, list(colours), linewidth=1.2)
    axes.hlines(places, first, third, list(colours), linewidth=9)
    axes.plot(median, places, "o", color="white", markeredgecolor="black", markersize=6)
