"""What `run`, `check`, `init` and `compare` print."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cfxkit.cli.printing import console, say, say_under, show_grid, show_table, text
from cfxkit.components.records import EVERYONE
from cfxkit.data.dataset import Dataset
from cfxkit.report import summary
from cfxkit.report.grids import (
    INTERVALS,
    Grid,
    comparison_grids,
    distinct,
    format_number,
    format_p,
    grids_by_section,
)
from cfxkit.results.claims import items_explained
from cfxkit.results.folder import REPORT, open_data
from cfxkit.results.records import Explanation, Plan, ReasonExplanation, Run
from cfxkit.results.wording import dropped_lines

if TYPE_CHECKING:
    from cfxkit.api.starter import Starter
    from cfxkit.results.comparing import RunComparison

_SAMPLE_USERS = 3
_SAMPLE_ITEMS = 5
_SIZES = (
    "{users:,} users, {items:,} items; "
    "{train:,} training, {validation:,} validation and {test:,} test interactions"
)


def show_run(run: Run) -> None:
    from cfxkit.report.findings import findings

    sections = grids_by_section(run)
    grids = [*sections["accuracy"], *sections["methods"], *sections["tail"]]
    _show_grids(grids, run.manifest["notes"])
    _show_sample(run)
    found = map(str, findings(run))
    say_under("What this run found", *found, *summary.pool_lines(run), *summary.llm_lines(run))
    for line in summary.warnings(run):
        console().print(text(f"\n{line}", "yellow"))
    if missing := summary.missing_accuracy(run):
        say(f"\n{missing}", style="dim")
    say(f"\nReport: {run.folder / REPORT}")


def _show_grids(grids: Sequence[Grid], notes: Sequence[str]) -> None:
    for grid in grids:
        show_grid(grid)
    key = distinct(line for grid in grids for line in grid.key if line != INTERVALS)
    for line in ["↑ higher is better; ↓ lower is better.", *key, *notes]:
        console().print(text(line, "dim"))


def _show_sample(run: Run) -> None:
    """The first method's explanations, with the first that has a filter and the first of the other kind."""
    data = open_data(run)
    users = _SAMPLE_USERS if items_explained(run) == 1 else 1
    for explanations in summary.sample_explanations(run, users).values():
        first = explanations[0]
        filtered = [row for row in explanations if summary.filter_lines(row, data)]
        other_kind = [row for row in explanations if type(row) is not type(first)]
        for method in distinct(row.method for row in (first, *filtered[:1], *other_kind[:1])):
            _show_answers([row for row in explanations if row.method == method], data)
    counts = [f"{method}: {line}" for method, line in summary.outcome_lines(run).items()]
    say_under("Outcomes for all users", *counts)


def _show_answers(rows: Sequence[Explanation | ReasonExplanation], data: Dataset) -> None:
    """One method's, for one user."""
    first = rows[0]
    heading = f"User {first.user}, by {first.method}"
    if len(rows) == 1:
        say_under(f"{heading} ({summary.outcome_of(first)})", first.text, *summary.filter_lines(first, data))
        return
    shown = rows[:_SAMPLE_ITEMS]
    lines = []
    for row in shown:
        lines += [f"{row.text} [{summary.outcome_of(row)}]", ""]
    lines += distinct(line for row in shown for line in summary.filter_lines(row, data))
    if len(shown) < len(rows):
        lines.append(f"The report has the other {len(rows) - len(shown)} of this user's {len(rows)} items.")
    say_under(heading, *lines)


def show_comparison(comparison: "RunComparison") -> None:
    if comparison.differences:
        settings = [[key, *map(json.dumps, values)] for key, values in comparison.differences.items()]
        show_table(["Setting", *comparison.runs], settings, left=1 + len(comparison.runs))
    _show_grids(comparison_grids(comparison), comparison.notes)
    by_pair = defaultdict(list)
    for test in comparison.comparisons:
        by_pair[f"{test.method} minus {test.baseline}"].append(test)
    for pair, tests in by_pair.items():
        rows = []
        for test in tests:
            numbers = (test.difference, test.low, test.high)
            if any(numbers):
                formatted = [format_number(test.metric, number) for number in numbers]
                rows.append([test.metric, *formatted, format_p(test.p)])
        if rows:
            show_table([pair, "difference", "low", "high", "p"], rows)
    console().print(text("Tests are shown only where some user's values differ.", "dim"))


def show_plan(plan: Plan) -> None:
    cohorts = ", ".join(f"{count:,} {name}" for name, count in plan.cohorts.items() if name != EVERYONE)
    users = f"Users to explain: {sum(plan.cohorts.values()):,}"
    if cohorts:
        users += f" ({cohorts})"
    time = f"Time: {_duration(plan.seconds)}"
    if plan.seconds and plan.reads_text:
        time += ", plus any embedding and LLM work"
    calls = f"LLM calls: {plan.llm_calls:,}"
    if plan.llms:
        calls += " at most, as cached answers are not asked for again"
    lines = [
        "The pipeline is valid.",
        f"Data: {_SIZES.format(**plan.data)}",
        *(f"  {line}" for line in dropped_lines(plan.dropped)),
        users,
        f"Methods: {', '.join(plan.methods)}",
        time,
        calls,
        *(f"  {forecast}" for forecast in plan.llms),
    ]
    if plan.refusal:
        lines.append(f"A run would refuse to start. {plan.refusal}")
    say(*lines)


def show_starter(starter: "Starter") -> None:
    lines = [f"The {role} is column {column!r}." for role, column in starter.columns.items()]
    if "timestamp" not in starter.columns:
        lines.append("There is no timestamp, so later rows count as newer.")
    if starter.items:
        lines.append(f"Titles come from {starter.items}.")
    lines.append(f"Data: {_SIZES.format(**starter.sizes)}")
    lines += [f"  {line}" for line in dropped_lines(starter.dropped)]
    lines.append(
        f"Wrote {starter.path}, with the recommender {starter.recommender}. Next: cfxkit run {starter.path}"
    )
    say(*lines)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown, as the recommender gives no estimate"
    amount = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    return f"roughly {amount} on two cores with an empty cache"
