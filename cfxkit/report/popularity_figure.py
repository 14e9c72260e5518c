"""Where in users' histories explanations come from, and how popular their items are."""

import io
import itertools
import warnings
from collections import defaultdict
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from cfxkit.arrays import Floats
from cfxkit.config.pipeline import EVERYONE
from cfxkit.data.dataset import Dataset
from cfxkit.results import Explanation

_GROUPS = 20
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX*"


def group_points(explanations: Sequence[Explanation], data: Dataset) -> dict[str, dict[str, Floats]]:
    """By cohort and method, [groups, 2]: the removed items' mean position in the history, and popularity.

    A cohort's users form equal groups by the mean popularity of their history. Position runs from 0, the
    history's most popular item, to 1; equally popular items share their mean position.
    """
    user_index, item_index = data.user_index, data.item_index
    cohorts = {user_index[row.user]: row.cohort for row in explanations}
    points: dict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    for row in explanations:
        if row.removed:
            user = user_index[row.user]
            history = np.sort(-data.popularity[data.train.of(user)])
            removed = -data.popularity[[item_index[item] for item in row.removed]]
            ranks = (
                history.searchsorted(removed, "left") + history.searchsorted(removed, "right") - 1
            ).sum() / 2
            points[row.method][user] = (
                ranks / len(removed) / max(len(history) - 1, 1),
                -removed.sum() / len(removed),
            )

    panels = {}
    for cohort in sorted(set(cohorts.values()) - {EVERYONE}) or [EVERYONE]:
        users = sorted(
            (user for user in cohorts if cohorts[user] == cohort),
            key=lambda user: data.history_popularity[user],
        )
        groups = [group.tolist() for group in np.array_split(users, _GROUPS)]
        panels[cohort] = {
            method: np.array(
                [
                    np.mean(found, 0)
                    for group in groups
                    if (found := [own[user] for user in group if user in own])
                ]
            ).reshape(-1, 2)
            for method, own in points.items()
        }
    return panels


def draw_panels(explanations: Sequence[Explanation], data: Dataset) -> dict[str, bytes]:
    """An SVG for each cohort, all on the same scale; none where nobody was explained."""
    panels = group_points(explanations, data)
    highest = max(
        (points[:, 1].max(initial=0) for panel in panels.values() for points in panel.values()), default=0
    )
    return {cohort: _draw(cohort, panel, highest) for cohort, panel in panels.items() if highest}


def _draw(cohort: str, panel: dict[str, Floats], highest: float) -> bytes:
    with matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "cfxkit", "svg.fonttype": "none"}):
        figure = Figure(figsize=(5.2, 4.5), layout="constrained")
        axes = figure.subplots()
        styles = zip(itertools.cycle(_COLOURS), itertools.cycle(_MARKERS))
        dots = [
            axes.scatter(
                points[:, 0], points[:, 1], s=26, color=colour, marker=marker, alpha=0.75, linewidths=0
            )
            for points, (colour, marker) in zip(panel.values(), styles, strict=False)
        ]
        axes.set(title=f"{cohort.capitalize()} users", xlim=(-0.02, 1.02), ylim=(0, highest * 1.08))
        axes.set(xlabel="Position in the history (0 = most popular)", ylabel="Popularity of removed items")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(dots, list(panel), frameon=False, loc="outside lower center", ncols=2)
        svg = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text, not matplotlib's
            figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
