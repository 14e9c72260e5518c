"""Where in users' histories sets come from: Figure 2 of the LLM-filtered ACCENT paper."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from cfxkit.base.arrays import Floats
from cfxkit.data.dataset import Dataset
from cfxkit.report.canvas import Legend, Plot, draw, styles
from cfxkit.report.grids import slug
from cfxkit.report.set_figures import by_cohort
from cfxkit.results.records import Explanation

_GROUPS = 20


def group_points(explanations: Sequence[Explanation], data: Dataset) -> dict[str, dict[str, Floats]]:
    """By cohort and method, [groups, 2]: the removed items' mean position in the history, and popularity.

    A cohort's users form equal groups by the mean popularity of their history. Position runs from 0, the
    history's most popular item, to 1; equally popular items share their mean position.
    """
    popularity = data.popularity
    panels = {}
    for cohort, rows in by_cohort(explanations).items():
        users = np.unique([data.user_index[row.user] for row in rows]).astype(np.int64)
        ordered = users[np.argsort(data.history_popularity[users], kind="stable")]
        groups = {
            user: group
            for group, members in enumerate(np.array_split(ordered, _GROUPS))
            for user in members.tolist()
        }
        # Popularity is negated, so that sorting puts the most popular item first.
        histories = {user: np.sort(-popularity[data.train.of(user)]) for user in groups}
        # By method and user, a point for each set.
        points: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            if not row.removed:
                continue
            user = data.user_index[row.user]
            history = histories[user]
            removed = -popularity[[data.item_index[item] for item in row.removed]]
            first = history.searchsorted(removed, "left")
            last = history.searchsorted(removed, "right") - 1
            position = (first + last).sum() / 2 / len(removed) / max(len(history) - 1, 1)
            points[row.method][user].append((position, -removed.sum() / len(removed)))
        panels[cohort] = {method: _group_means(by_user, groups) for method, by_user in points.items()}
    return panels


def _group_means(by_user: Mapping[int, Sequence[tuple[float, float]]], groups: Mapping[int, int]) -> Floats:
    """Each user counts once."""
    by_group = defaultdict(list)
    for user, points in by_user.items():
        by_group[groups[user]].append(np.mean(points, 0))
    return np.array([np.mean(by_group[group], 0) for group in sorted(by_group)])


def position_plots(explanations: Sequence[Explanation], data: Dataset) -> list[Plot]:
    """One for each cohort in which anybody was explained, all with the same marks."""
    panels = {cohort: panel for cohort, panel in group_points(explanations, data).items() if panel}
    marks = dict(zip(dict.fromkeys(row.method for row in explanations), styles(), strict=False))

    def paint(cohort: str, axes: Axes) -> Legend:
        # On a sparse log, one cohort's items may be fifty times as popular as another's.
        highest = max(points[:, 1].max() for points in panels[cohort].values())
        axes.set(xlim=(-0.02, 1.02), ylim=(0, highest * 1.08))
        axes.set(xlabel="Position in the history (0 = most popular)", ylabel="Popularity of removed items")
        return [
            (axes.plot(*points.T, linestyle="", alpha=0.75, markeredgewidth=0, **marks[method])[0], method)
            for method, points in panels[cohort].items()
        ]

    return [
        draw(
            f"positions-{slug(cohort, list(panels))}",
            f"Popularity of removed items against their position in the history, for {cohort} users",
            partial(paint, cohort),
            keys=list(panel),
            title=f"{cohort.capitalize()} users",
        )
        for cohort, panel in panels.items()
    ]
