"""A run's results arranged for reading, the same in the terminal and in the report."""

from collections.abc import Iterable

from attrs import frozen

from cfxkit.config.pipeline import MODEL_PREFIX
from cfxkit.data.dataset import Dataset
from cfxkit.results import Explanation, Measurement, ReasonExplanation, Run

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

    title: str
    users: int
    methods: list[str]
    rows: dict[str, list[Cell]]


def accuracy_grid(run: Run) -> Grid | None:
    rows = [row for row in run.metrics if _is_accuracy(row)]
    return _grid(run, rows, "Accuracy against 100 sampled negatives") if rows else None


def cohort_grids(run: Run) -> list[Grid]:
    """For counterfactual methods, then for those that rank, a grid for each cohort."""
    sets = {row.method for row in run.explanations if isinstance(row, Explanation)}
    groups: dict[str, list[Measurement]] = {}
    for row in sorted(run.metrics, key=lambda row: row.method not in sets):
        if not _is_accuracy(row):
            title = (
                f"{row.cohort.capitalize()} users" if row.method in sets else f"Rankings, {row.cohort} users"
            )
            groups.setdefault(title, []).append(row)
    return [_grid(run, rows, title) for title, rows in groups.items()]


def footnotes(run: Run) -> list[str]:
    baselines = " or ".join(_distinct(comparison.baseline for comparison in run.comparisons))
    starred = [f"* differs from {baselines} in a paired test (p < {SIGNIFICANCE})."] if baselines else []
    caveats = [f"† {text}" for text in _distinct(caveat.text for caveat in run.caveats)]
    return [*starred, *caveats, *run.manifest.get("notes", [])]


def pool_lines(run: Run) -> list[str]:
    lines: dict[str, list[str]] = {}
    for method, pool in run.manifest.get("reasons", {}).items():
        line = (
            "{mentions:,} sentences ({sentences:,} distinct) for {interactions:,} training interactions form "
            "{reasons:,} reasons; {noise:.1%} of the sentences are noise."
        ).format(**pool, noise=pool["noise_mentions"] / pool["mentions"])
        failed = f" The source failed for {pool['failures']:,} more." if pool["failures"] else ""
        lines.setdefault(line + failed, []).append(method)
    return [f"{', '.join(methods)}: {line}" for line, methods in lines.items()]


def _is_accuracy(row: Measurement) -> bool:
    return row.method.startswith(MODEL_PREFIX) and row.metric in ("ndcg@10", "hr@10")


def accuracy_warning(run: Run) -> str | None:
    values = [
        row.value or 0
        for row in run.metrics
        if row.method.startswith(MODEL_PREFIX) and row.metric == "ndcg@10"
    ]
    if len(values) == 2 and values[0] <= values[1]:
        return "The recommender is no better than popularity, so its explanations say little about taste."
    return None


def sample_explanations(run: Run, users: int) -> dict[str, list[Explanation | ReasonExplanation]]:
    """By user, each method's explanation, for an even spread of those whom the first method explains."""
    first = [row for row in run.explanations if row.method == run.explanations[0].method]
    pool = [
        row.user for row in first if row.status == "found" and getattr(row, "holds", None) is not False
    ] or [row.user for row in first]
    samples: dict[str, list[Explanation | ReasonExplanation]] = {
        user: [] for user in pool[:: max(1, len(pool) // users)][:users]
    }
    for row in run.explanations:
        if row.user in samples:
            samples[row.user].append(row)
    return samples


def filter_lines(explanation: Explanation | ReasonExplanation, data: Dataset) -> list[str]:
    """What each filter made of the user."""
    lines = []
    for account in explanation.filters if isinstance(explanation, Explanation) else ():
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


def _grid(run: Run, rows: list[Measurement], title: str) -> Grid:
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
        title,
        max(row.n for row in rows),
        [method.removeprefix(MODEL_PREFIX) if _is_accuracy(rows[0]) else method for method in methods],
        {
            metric: [cells.get((metric, method), Cell("-")) for method in methods]
            for metric in _distinct(row.metric for row in rows)
        },
    )


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
