"""What `run`, `check`, `init` and `compare` print."""

import itertools
import json
from typing import TYPE_CHECKING

from cfxkit.config.pipeline import EVERYONE
from cfxkit.report import summary
from cfxkit.report.grids import comparison_grids, format_number, format_p, grids_by_section
from cfxkit.results import Plan, Run
from cfxkit.run_folder import REPORT, open_data
from cfxkit.terminal.printing import console, say, say_under, show_grid, show_table, text
from cfxkit.wording import dropped_lines

if TYPE_CHECKING:
    from cfxkit.comparing import RunComparison
    from cfxkit.starter import Starter

_SAMPLE_USERS = 3
_LONGEST_SETTING = 60
_SIZES = (
    "{users:,} users, {items:,} items; "
    "{train:,} training, {validation:,} validation and {test:,} test interactions"
)


def show_run(run: Run) -> None:
    from cfxkit.report.findings import findings

    data, grids = open_data(run), grids_by_section(run)
    for grid in (*grids["accuracy"], *grids["methods"], *grids["tail"]):
        show_grid(grid)
    for note in summary.footnotes(run):
        console().print(text(note, "dim"))
    for user, explanations in summary.sample_explanations(run, _SAMPLE_USERS).items():
        first = explanations[0]
        other_kind = [row for row in explanations if type(row) is not type(first)]
        accounted = [row for row in explanations if summary.filter_lines(row, data)]
        for row in {row.method: row for row in (first, *accounted[:1], *other_kind[:1])}.values():
            say_under(f"User {user}, by {row.method}", row.text, *summary.filter_lines(row, data))
    say_under("What this run found", *findings(run), *summary.pool_lines(run), *summary.llm_lines(run))
    for line in summary.warnings(run):
        console().print(text(f"\n{line}", "yellow"))
    say(f"\nReport: {run.folder / REPORT}")


def show_comparison(comparison: "RunComparison") -> None:
    if comparison.differences:
        settings = [
            [key, *(f"{json.dumps(own):.{_LONGEST_SETTING}}" for own in values)]
            for key, values in comparison.differences.items()
        ]
        show_table(["Setting", *comparison.runs], settings, left=1 + len(comparison.runs))
    for grid in comparison_grids(comparison):
        show_grid(grid)
    for pair, own in itertools.groupby(
        comparison.comparisons, lambda test: f"{test.method} minus {test.baseline}"
    ):
        rows = [
            [
                test.metric,
                *(format_number(test.metric, value) for value in (test.difference, test.low, test.high)),
                format_p(test.p),
            ]
            for test in own
            if test.difference or test.low or test.high
        ]
        if rows:
            show_table([pair, "difference", "low", "high", "p"], rows)
    shown = "Tests are shown only where some user's values differ; * marks p < 0.05."
    console().print(text(" ".join([shown, *comparison.notes]), "dim"))


def show_plan(plan: Plan) -> None:
    cohorts = ", ".join(f"{count:,} {name}" for name, count in plan.cohorts.items() if name != EVERYONE)
    lines = [
        "The pipeline is valid.",
        f"Data: {_SIZES.format(**plan.data)}",
        *(f"  {line}" for line in dropped_lines(plan.dropped)),
        f"Users to explain: {sum(plan.cohorts.values()):,}" + (f" ({cohorts})" if cohorts else ""),
        f"Methods: {', '.join(plan.methods)}",
        f"Time: {_duration(plan.seconds)}"
        + (", plus any embedding and LLM work" if plan.seconds and plan.reads_text else ""),
        f"LLM calls: {plan.llm_calls:,}"
        + (" at most, as cached answers are not asked for again" if plan.llms else ""),
        *(f"  {forecast}" for forecast in plan.llms),
        *([f"A run would refuse to start. {plan.refusal}"] if plan.refusal else []),
    ]
    say(*lines)


def show_starter(starter: "Starter") -> None:
    lines = [
        *(f"The {role} is column {column!r}." for role, column in starter.columns.items()),
        *([] if "timestamp" in starter.columns else ["There is no timestamp, so later rows count as newer."]),
        *([f"Titles come from {starter.items}."] if starter.items else []),
        f"Data: {_SIZES.format(**starter.sizes)}",
        *(f"  {line}" for line in dropped_lines(starter.dropped)),
        f"Wrote {starter.path}, with the recommender {starter.recommender}. Next: cfxkit run {starter.path}",
    ]
    say(*lines)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown, as the recommender gives no estimate"
    amount = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    return f"roughly {amount} on two cores with an empty cache"
