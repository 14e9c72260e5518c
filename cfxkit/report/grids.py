"""A run's numbers as tables, the same in the terminal, the report and the exports."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve, field, frozen

from cfxkit.components.records import EVERYONE, MODEL_PREFIX
from cfxkit.report.meanings import Meaning, meanings
from cfxkit.results.claims import claim_kinds, items_explained, unlike_claims_note
from cfxkit.results.records import Caveat, Comparison, Explanation, Measurement, Run, is_accuracy

if TYPE_CHECKING:
    from cfxkit.results.comparing import RunComparison

SIGNIFICANCE = 0.05
INTERVALS = "Small figures are 95% bootstrap intervals over users."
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
    key: list[str] = field(factory=list)
    """Sentences that explain the small figures and the marks."""
    meanings: dict[str, Meaning] = field(factory=dict)
    """By row."""

    def direction(self, row: str) -> str:
        """Such as "lower is better"; empty where neither direction is known to be."""
        meaning = self.meanings.get(row)
        return f"{meaning.better} is better" if meaning and meaning.better else ""

    def pieces(self, most_columns: int) -> list["Grid"]:
        """The grid cut into narrower ones of about equal width, each with all the rows."""
        count = math.ceil(len(self.columns) / most_columns)
        width = math.ceil(len(self.columns) / count)
        pieces = []
        for start in range(0, len(self.columns), width):
            span = slice(start, start + width)
            rows = {name: cells[span] for name, cells in self.rows.items()}
            pieces.append(evolve(self, columns=self.columns[span], rows=rows))
        return pieces


def grids_by_section(run: Run) -> dict[str, list[Grid]]:
    set_methods = {row.method for row in run.explanations if isinstance(row, Explanation)}
    cohorts = distinct(row.cohort for row in run.metrics)
    described = run.manifest["meanings"]
    accuracy = [row for row in run.metrics if is_accuracy(row)]
    others = [row for row in run.metrics if not is_accuracy(row)]
    tail = [row for row in others if _HEAD_OR_TAIL.fullmatch(row.metric) and row.cohort == EVERYONE]
    of_sets = [row for row in others if row.method in set_methods]
    of_rankings = [
        row for row in others if row.method not in set_methods and not _HEAD_OR_TAIL.fullmatch(row.metric)
    ]

    def by_cohort(name: str, title: str, rows: list[Measurement], notes: Sequence[str] = ()) -> list[Grid]:
        grids = []
        for cohort in cohorts:
            members = [row for row in rows if row.cohort == cohort]
            if members:
                heading = f"{title.format(cohort).capitalize()} ({max(row.n for row in members):,})"
                file_name = f"{name}-{slug(cohort, cohorts)}"
                grid = grid_of(file_name, heading, members, run.comparisons, run.caveats, described)
                grids.append(evolve(grid, key=[*grid.key, *notes]))
        return grids

    sections: dict[str, list[Grid]] = {
        "accuracy": [],
        "methods": by_cohort("methods", "{} users", of_sets, _notes_on_sets(run))
        + by_cohort("rankings", "rankings, {} users", of_rankings),
        "tail": [],
        "cost": [grid for grid in (_time_grid(run), _llm_grid(run)) if grid.columns],
    }
    if accuracy:
        sections["accuracy"].append(grid_of("accuracy", "Accuracy against 100 sampled negatives", accuracy))
    if tail:
        sections["tail"].append(grid_of("head-and-tail", "Head and tail", tail, run.comparisons))
    return sections


def _notes_on_sets(run: Run) -> list[str]:
    notes = []
    top = items_explained(run)
    if top > 1:
        notes.append(f"Each user counts once, with the mean over that user's top {top} recommendations.")
    unlike = unlike_claims_note(claim_kinds(run).items())
    if unlike:
        notes.append(unlike)
    return notes


def comparison_grids(comparison: "RunComparison") -> list[Grid]:
    """The recommenders' accuracy, then each method of the first run beside those tested against it."""
    accuracy = [
        row
        for row in comparison.metrics
        if row.metric in ("ndcg@10", "hr@10") and f"/{MODEL_PREFIX}" in row.method
    ]
    grids = [grid_of("accuracy", "Accuracy", accuracy)] if accuracy else []
    partners = {test.method: test.baseline for test in reversed(comparison.comparisons)}
    others = [row for row in comparison.metrics if row not in accuracy]
    title = f"{comparison.shared_users:,} shared users"
    for number, head in enumerate(distinct(partners.get(row.method, row.method) for row in others), 1):
        rows = [row for row in others if partners.get(row.method, row.method) == head]
        grid = grid_of(
            f"methods-{number}", title, rows, comparison.comparisons, described=comparison.meanings
        )
        grids.append(grid)
    return grids


def grid_of(
    name: str,
    title: str,
    rows: Sequence[Measurement],
    comparisons: Iterable[Comparison] = (),
    caveats: Iterable[Caveat] = (),
    described: Mapping[str, str] | None = None,
) -> Grid:
    """Metrics down the side, methods across. `described` has the plugins' descriptions of their metrics."""
    shown = {(row.method, row.cohort, row.metric) for row in rows if row.value is not None}
    significant = [
        test
        for test in defined_tests(comparisons)
        if (test.method, test.cohort, test.metric) in shown and is_significant(test)
    ]
    marks = {(test.method, test.cohort, test.metric): "*" for test in significant}
    key = [INTERVALS, *_significance_key(significant)]
    for caveat in caveats:
        if (caveat.method, caveat.cohort, caveat.metric) in shown:
            marks[caveat.method, caveat.cohort, caveat.metric] = "†"
            key.append(f"† {caveat.text}")

    methods = distinct(row.method for row in rows)
    metrics = _metrics_in_order(rows)
    cells = {
        (row.metric, row.method): _measured_cell(row, marks.get((row.method, row.cohort, row.metric), ""))
        for row in rows
    }
    table = {metric: [cells.get((metric, method), Cell("-")) for method in methods] for metric in metrics}
    if any(cell.value == "-" for row_cells in table.values() for cell in row_cells):
        key.append("A dash means no value: the metric is undefined there, or does not apply to the method.")
    columns = methods
    if name == "accuracy":
        columns = [method.replace(MODEL_PREFIX, "") for method in methods]
    elif any(method.startswith(MODEL_PREFIX) for method in methods):
        key.append(
            f"Columns that start with {MODEL_PREFIX} rank the same candidates without reasons, "
            "by the recommender's scores or by popularity."
        )
    return Grid(name, title, columns, table, key=distinct(key), meanings=meanings(metrics, described or {}))


def _metrics_in_order(rows: Sequence[Measurement]) -> list[str]:
    """A metric that earlier methods lack goes after the one that it follows in its own method."""
    metrics: list[str] = []
    latest: dict[str, str] = {}
    for row in rows:
        if row.metric not in metrics:
            place = metrics.index(latest[row.method]) + 1 if row.method in latest else len(metrics)
            metrics.insert(place, row.metric)
        latest[row.method] = row.metric
    return metrics


def _significance_key(tests: Sequence[Comparison]) -> list[str]:
    """Where marks refer to several baselines, it says which mark refers to which."""
    paired = f"in a test paired by user (p < {SIGNIFICANCE})."
    baselines = distinct(test.baseline for test in tests)
    if len(baselines) == 1:
        return [f"* differs from {baselines[0]} {paired}"]
    lines = []
    for baseline in baselines:
        methods = ", ".join(distinct(test.method for test in tests if test.baseline == baseline))
        metrics = ", ".join(distinct(test.metric for test in tests if test.baseline == baseline))
        lines.append(f"* for {methods} on {metrics} differs from {baseline} {paired}")
    return lines


def defined_tests(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """A folder written by cfxkit 0.3.0 can hold a p-value for a difference that is undefined."""
    return [test for test in comparisons if test.difference is not None]


def is_significant(test: Comparison) -> bool:
    return test.p is not None and test.p < SIGNIFICANCE


def format_number(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric.endswith("_rate"):
        return f"{value:.1%}"
    return f"{value:.0f}" if 100 <= abs(value) < 1e5 else f"{value:#.3g}"


def format_p(p: float | None) -> str:
    if p is None:
        return "-"
    return "< 0.001" if p < 0.001 else f"{p:.2g}"


def slug(name: str, among: Sequence[str]) -> str:
    """Fit for a file's name, and unlike that of the others."""
    return name if re.fullmatch("[a-z][a-z0-9-]{0,40}", name) else str(among.index(name))


def distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _measured_cell(row: Measurement, mark: str) -> Cell:
    interval = ""
    if row.value is not None and row.low is not None and row.high is not None:
        interval = f"{format_number(row.metric, row.low)} to {format_number(row.metric, row.high)}"
    return Cell(format_number(row.metric, row.value), interval, mark, (row.value, row.low, row.high, row.n))


def _time_grid(run: Run) -> Grid:
    seconds = run.manifest["seconds"]
    rows = {
        stage: [_plain_cell(by_stage.get(stage), "{:,.2f}") for by_stage in seconds.values()]
        for stage in distinct(stage for by_stage in seconds.values() for stage in by_stage)
    }
    rows["total"] = [_plain_cell(sum(by_stage.values()), "{:,.2f}") for by_stage in seconds.values()]
    columns = [method or "(shared)" for method in seconds]
    key = ["Rows are the stages of the run. A dash means that a method has no such stage."]
    return Grid("time", "Seconds", columns, rows, ("method", "stage"), key)


def _llm_grid(run: Run) -> Grid:
    used: Mapping[str, Mapping[str, Any]] = run.manifest["llm"]
    rows = {}
    for measure, label in _USAGE.items():
        form = "{:,.4f}" if measure == "dollars" else "{:,}"
        rows[label] = [_plain_cell(usage.get(measure), form) for usage in used.values()]
    return Grid("llm", "LLM use", list(used), rows, ("model", "measure"), ["A dash means unknown."])


def _plain_cell(value: float | None, form: str) -> Cell:
    return Cell("-") if value is None else Cell(form.format(value), numbers=(value, None, None, None))
