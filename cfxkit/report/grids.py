"""A run's numbers as tables, the same in the terminal, the report and the exports."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from cfxkit.config.pipeline import EVERYONE, MODEL_PREFIX
from cfxkit.results import Caveat, Comparison, Explanation, Measurement, Run, is_accuracy

if TYPE_CHECKING:
    from cfxkit.comparing import RunComparison

SIGNIFICANCE = 0.05
_HEAD_OR_TAIL = re.compile(r"(hit|recall|ndcg)@\d_(popular|tail)")
_USAGE = {
    "calls": "calls",
    "failed": "failed calls",
    "cached": "cached answers",
    "prompt_tokens": "tokens in",
    "answer_tokens": "tokens out",
    "dollars": "US dollars",
}


@frozen
class Cell:
    value: str
    interval: str = ""
    mark: str = ""
    """`*` where it differs significantly from the baseline, `†` where it has a caveat."""
    numbers: tuple[float | None, ...] = ()
    """The value, the ends of its interval and the number of users."""


@frozen
class Grid:
    name: str
    """Fit for a file's name."""
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]
    axes: tuple[str, str] = ("method", "metric")
    """What the columns are, and what the rows are."""


def grids_by_section(run: Run) -> dict[str, list[Grid]]:
    sets = {row.method for row in run.explanations if isinstance(row, Explanation)}
    cohorts = distinct(row.cohort for row in run.metrics)
    accuracy = [row for row in run.metrics if is_accuracy(row)]
    others = [row for row in run.metrics if not is_accuracy(row)]
    tail = [row for row in others if _HEAD_OR_TAIL.fullmatch(row.metric) and row.cohort == EVERYONE]
    ranked = [row for row in others if row.method not in sets and not _HEAD_OR_TAIL.fullmatch(row.metric)]

    def by_cohort(name: str, title: str, rows: list[Measurement]) -> list[Grid]:
        groups = {cohort: own for cohort in cohorts if (own := [row for row in rows if row.cohort == cohort])}
        return [
            grid_of(
                f"{name}-{slug(cohort, cohorts)}",
                f"{title.format(cohort).capitalize()} ({max(row.n for row in own):,})",
                own,
                run.comparisons,
                run.caveats,
            )
            for cohort, own in groups.items()
        ]

    return {
        "accuracy": [grid_of("accuracy", "Accuracy against 100 sampled negatives", accuracy)]
        if accuracy
        else [],
        "methods": by_cohort("methods", "{} users", [row for row in others if row.method in sets])
        + by_cohort("rankings", "rankings, {} users", ranked),
        "tail": [grid_of("head-and-tail", "Head and tail", tail, run.comparisons)] if tail else [],
        "cost": [grid for grid in (_time_grid(run), _llm_grid(run)) if grid.columns],
    }


def comparison_grids(comparison: "RunComparison") -> list[Grid]:
    """The recommenders' accuracy, then each method of the first run beside those tested against it."""
    accuracy = [
        row
        for row in comparison.metrics
        if row.metric in ("ndcg@10", "hr@10") and f"/{MODEL_PREFIX}" in row.method
    ]
    grids = [grid_of("accuracy", "Accuracy", accuracy)] if accuracy else []
    partners = {own.method: own.baseline for own in reversed(comparison.comparisons)}
    others = [row for row in comparison.metrics if row not in accuracy]
    for number, head in enumerate(distinct(partners.get(row.method, row.method) for row in others), 1):
        rows = [row for row in others if partners.get(row.method, row.method) == head]
        grids.append(
            grid_of(
                f"methods-{number}", f"{comparison.shared_users:,} shared users", rows, comparison.comparisons
            )
        )
    return grids


def grid_of(
    name: str,
    title: str,
    rows: Sequence[Measurement],
    comparisons: Iterable[Comparison] = (),
    caveats: Iterable[Caveat] = (),
) -> Grid:
    """Metrics down the side, methods across."""
    marks = {
        (own.method, own.cohort, own.metric): "*"
        for own in comparisons
        if own.p is not None and own.p < SIGNIFICANCE
    }
    marks |= {(caveat.method, caveat.cohort, caveat.metric): "†" for caveat in caveats}
    cells = {
        (row.metric, row.method): Cell(
            format_number(row.metric, row.value),
            f"{format_number(row.metric, row.low)} to {format_number(row.metric, row.high)}" if row.n else "",
            marks.get((row.method, row.cohort, row.metric), ""),
            (row.value, row.low, row.high, row.n),
        )
        for row in rows
    }
    methods, metrics = distinct(row.method for row in rows), distinct(row.metric for row in rows)
    columns = [method.replace(MODEL_PREFIX, "") if name == "accuracy" else method for method in methods]
    return Grid(
        name,
        title,
        columns,
        {own: [cells.get((own, method), Cell("-")) for method in methods] for own in metrics},
    )


def format_number(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric.endswith("_rate"):
        return f"{value:.1%}"
    return f"{value:.0f}" if 100 <= abs(value) < 1e5 else f"{value:#.3g}"


def format_p(p: float | None) -> str:
    return "-" if p is None else "< 0.001" if p < 0.001 else f"{p:.2g}"


def slug(name: str, among: Sequence[str]) -> str:
    """Fit for a file's name, and unlike that of the others."""
    return name if re.fullmatch("[a-z][a-z0-9-]{0,40}", name) else str(among.index(name))


def distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _time_grid(run: Run) -> Grid:
    seconds = run.manifest.get("seconds", {})
    rows = {
        stage: [_plain_cell(own.get(stage), "{:,.2f}") for own in seconds.values()]
        for stage in distinct(stage for own in seconds.values() for stage in own)
    }
    rows["total"] = [_plain_cell(sum(own.values()), "{:,.2f}") for own in seconds.values()]
    return Grid("time", "Seconds", [method or "(shared)" for method in seconds], rows, ("method", "stage"))


def _llm_grid(run: Run) -> Grid:
    used = run.manifest.get("llm", {})
    rows = {
        label: [_plain_cell(own.get(key), "{:,.4f}" if key == "dollars" else "{:,}") for own in used.values()]
        for key, label in _USAGE.items()
    }
    return Grid("llm", "LLM use", list(used), rows, ("model", "measure"))


def _plain_cell(value: float | None, form: str) -> Cell:
    return Cell("-") if value is None else Cell(form.format(value), numbers=(value, None, None, None))
