"""How rankings move with their reasons: the CausalX paper's Figure 4."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cfxkit.base.arrays import Floats
from cfxkit.report.canvas import GREY, Legend, Plot, draw, styles
from cfxkit.results.records import ReasonExplanation

_DIAGONAL = "No change"
_PANELS = {
    "reasons": (
        "ranking",
        "control_ranking",
        "Rank from the chosen reasons",
        "Mean rank from random reasons",
    ),
    "recommender": ("recommender_ranking", "ranking", "The recommender's rank", "Mean rank by the method"),
}


def trajectories(rows: Sequence[ReasonExplanation], before: str, after: str) -> dict[str, Floats]:
    """By method, for each rank in the list named `before`, its items' mean rank in the list named `after`."""
    moves: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for row in rows:
        if row.status == "found" and getattr(row, after):
            places = {item: rank for rank, item in enumerate(getattr(row, after), 1)}
            moves[row.method] += enumerate(map(places.__getitem__, getattr(row, before)))
    pairs = {method: np.array(moved).T for method, moved in moves.items()}
    return {method: np.bincount(old, new) / np.bincount(old) for method, (old, new) in pairs.items()}


def trajectory_plots(rows: Sequence[ReasonExplanation]) -> list[Plot]:
    plots = []
    for name, (before, after, x, y) in _PANELS.items():
        lines = trajectories(rows, before, after)
        if lines:
            description = f"{y}, against {x.lower()}"
            paint = partial(_paint, lines, x, y)
            keys = [*lines, _DIAGONAL]
            plots.append(draw(f"trajectory-{name}", description, paint, keys=keys, title="Rank trajectory"))
    return plots


def _paint(lines: dict[str, Floats], x: str, y: str, axes: Axes) -> Legend:
    ends = (1, max(map(len, lines.values())))
    legend = [
        (axes.plot(np.arange(len(ranks)) + 1, ranks, markersize=5, linewidth=1.2, **style)[0], method)
        for (method, ranks), style in zip(lines.items(), styles(), strict=False)
    ]
    legend.append((axes.plot(ends, ends, "--", color=GREY)[0], _DIAGONAL))
    axes.set(xlabel=x, ylabel=y)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True))
    return legend
