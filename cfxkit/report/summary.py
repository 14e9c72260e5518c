"""A run's results arranged for reading, the same in the terminal and in the report."""

from collections.abc import Iterable

from attrs import frozen

from cfxkit.config.pipeline import MODEL_PREFIX
from cfxkit.data.dataset import Dataset
from cfxkit.results import Explanation, Measurement, Run

SIGNIFICANCE = 0.05


@frozen
class Cell:
    value: str
    interval: str = ""
    mark: str = ""
    """`*` where it differs significantly from the baseline, `†` where it has a caveat."""


@frozen
class Grid:
    """Metrics down the side, methods across."""

    cohort: str
    users: int
    methods: list[str]
    rows: dict[str, list[Cell]]


def accuracy_grid(run: Run) -> Grid | None:
    rows = [row for row in run.metrics if row.method.startswith(MODEL_PREFIX)]
    return _grid(run, rows) if rows else None


def cohort_grids(run: Run) -> list[Grid]:
    rows = [row for row in run.metrics if not row.method.startswith(MODEL_PREFIX)]
    return [
        _grid(run, [row for row in rows if row.cohort == cohort])
        for cohort in _distinct(r.cohort for r in rows)
    ]


def footnotes(run: Run) -> list[str]:
    baseline = run.manifest["config"]["evaluate"]["baseline"]
    starred = [f"* differs from {baseline} in a paired test (p < {SIGNIFICANCE})."] if run.comparisons else []
    return starred + [f"† {text}" for text in _distinct(caveat.text for caveat in run.caveats)]


def accuracy_warning(run: Run) -> str | None:
    values = [
        row.value or 0
        for row in run.metrics
        if row.method.startswith(MODEL_PREFIX) and row.metric == "ndcg@10"
    ]
    if len(values) == 2 and values[0] <= values[1]:
        return "The recommender is no better than popularity, so its explanations say little about taste."
    return None


def sample_explanations(run: Run, users: int) -> dict[str, list[Explanation]]:
    """By user, each method's explanation, for an even spread of those whom the first method explains."""
    first = [row for row in run.explanations if row.method == run.explanations[0].method]
    pool = [row.user for row in first if row.status == "found" and row.holds is not False] or [
        row.user for row in first
    ]
    samples: dict[str, list[Explanation]] = {user: [] for user in pool[:: max(1, len(pool) // users)][:users]}
    for row in run.explanations:
        if row.user in samples:
            samples[row.user].append(row)
    return samples


def filter_lines(explanation: Explanation, data: Dataset) -> list[str]:
    """What each filter made of the user."""
    lines = []
    for account in explanation.filters:
        if account.profile:
            lines.append(f"Profile: {account.profile}")
        dropped = [
            data.label(data.item_index[drop.item])
            + ("" if drop.shift is None else f" (shift {drop.shift:.3f})")
            for drop in account.dropped
        ]
        if dropped:
            lines.append(f"Set aside by {account.filter}: {', '.join(dropped)}.")
    return lines


def llm_lines(run: Run) -> list[str]:
    line = (
        "{}: {calls:,} calls ({failed:,} failed) and {cached:,} cached answers; "
        "{prompt_tokens:,} tokens in, {answer_tokens:,} out."
    )
    return [line.format(model, **usage) for model, usage in run.manifest.get("llm", {}).items()]


def failure_lines(run: Run) -> list[str]:
    failed = [row for row in run.explanations if row.status == "error"]
    return [
        f"{method} failed for {sum(row.method == method for row in failed):,} of the users, who count as "
        f"unexplained. The same command tries them again. User {example.user}: {example.text}"
        for method, example in {row.method: row for row in failed}.items()
    ]


def format_number(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    return (
        f"{value:.1%}"
        if metric.endswith("_rate")
        else f"{value:.0f}"
        if 100 <= abs(value) < 1e5
        else f"{value:#.3g}"
    )


def _grid(run: Run, rows: list[Measurement]) -> Grid:
    marks = {
        (c.method, c.cohort, c.metric): "*" for c in run.comparisons if c.p is not None and c.p < SIGNIFICANCE
    }
    marks |= {(caveat.method, caveat.cohort, caveat.metric): "†" for caveat in run.caveats}
    cells = {
        (row.metric, row.method): Cell(
            format_number(row.metric, row.value),
            f"{format_number(row.metric, row.low)} to {format_number(row.metric, row.high)}" if row.n else "",
            marks.get((row.method, row.cohort, row.metric), ""),
        )
        for row in rows
    }
    methods = _distinct(row.method for row in rows)
    return Grid(
        rows[0].cohort,
        max(row.n for row in rows),
        [method.removeprefix(MODEL_PREFIX) for method in methods],
        {
            metric: [cells.get((metric, method), Cell("-")) for method in methods]
            for metric in _distinct(row.metric for row in rows)
        },
    )


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
