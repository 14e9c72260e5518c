"""What the commands print. Text from data and plugins is never read as markup or control codes."""

import itertools
import json
import re
import sys
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from cfxkit.config.pipeline import EVERYONE
from cfxkit.data.dataset import Dataset
from cfxkit.report import summary
from cfxkit.results import Plan, Run
from cfxkit.run_folder import DATA, REPORT
from cfxkit.wording import dropped_lines

if TYPE_CHECKING:
    from cfxkit.starter import Starter

_SAMPLE_USERS = 3
_SIZES = (
    "{users:,} users, {items:,} items; "
    "{train:,} training, {validation:,} validation and {test:,} test interactions"
)
_LONGEST_DEFAULT = 50
_CONTROL_CODES = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def complain(message: str) -> None:
    Console(stderr=True).print(_text(message, "red"), soft_wrap=True)


def show_run(run: Run) -> None:
    console, data = _console(), Dataset.load(run.folder / DATA)
    if accuracy := summary.accuracy_grid(run):
        console.print(_table(accuracy, accuracy.title))
    if warning := summary.accuracy_warning(run):
        console.print(_text(warning + "\n", "yellow"))
    for grid in summary.cohort_grids(run):
        console.print(_table(grid, f"{grid.title} ({grid.users:,})"))
    for note in summary.footnotes(run):
        console.print(_text(note, "dim"))
    for user, explanations in summary.sample_explanations(run, _SAMPLE_USERS).items():
        first = explanations[0]
        other_kind = [row for row in explanations if type(row) is not type(first)]
        accounted = [row for row in explanations if summary.filter_lines(row, data)]
        for row in {row.method: row for row in (first, *accounted[:1], *other_kind[:1])}.values():
            console.print(_text(f"\nUser {user}, by {row.method}", "bold"))
            for line in [row.text, *summary.filter_lines(row, data)]:
                console.print(Padding(_text(line), (0, 0, 0, 2), expand=False))
    for line in [*summary.pool_lines(run), *summary.llm_lines(run)]:
        console.print(_text(f"\n{line}"))
    for line in summary.failure_lines(run):
        console.print(_text(f"\n{line}", "yellow"))
    console.print(_text(f"\nReport: {run.folder / REPORT}"), soft_wrap=True)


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
    _console().print(_text("\n".join(lines)), soft_wrap=True)


def show_starter(starter: "Starter") -> None:
    lines = [
        *(f"The {role} is column {column!r}." for role, column in starter.columns.items()),
        *([] if "timestamp" in starter.columns else ["There is no timestamp, so later rows count as newer."]),
        *([f"Titles come from {starter.items}."] if starter.items else []),
        f"Data: {_SIZES.format(**starter.sizes)}",
        *(f"  {line}" for line in dropped_lines(starter.dropped)),
        f"Wrote {starter.path}, with the recommender {starter.recommender}. Next: cfxkit run {starter.path}",
    ]
    _console().print(_text("\n".join(lines)), soft_wrap=True)


def show_components(components: list[dict[str, Any]]) -> None:
    lines = []
    for kind, group in itertools.groupby(components, lambda component: component["kind"]):
        lines.append(_text(kind, "bold underline"))
        for component in group:
            lines.append(
                _text(f"  {component['name']}", "bold")
                + _text(f" ({component['package']}) {component['summary']}")
            )
            for name, option in component["options"].items():
                default = (
                    "" if option["default"] is None else f" = {_shortened(json.dumps(option['default']))}"
                )
                required = ", required" if option["required"] else ""
                lines.append(
                    _text(f"      {name}{default} ({option['type']}{required}) {option['doc']}", "dim")
                )
    _console().print(Text("\n").join(lines), soft_wrap=True)


def _shortened(value: str) -> str:
    return value if len(value) <= _LONGEST_DEFAULT else f"{value[:_LONGEST_DEFAULT]}..."


def _console() -> Console:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a title must not crash a console that lacks its letters
    return Console()


def _text(words: str, style: str = "") -> Text:
    return Text(_CONTROL_CODES.sub(" ", words), style)


def _table(grid: summary.Grid, title: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, caption_justify="left")
    table.add_column(_text(title), overflow="fold")
    for method in grid.methods:
        table.add_column(_text(method), justify="right", overflow="fold")
    for metric, cells in grid.rows.items():
        table.add_row(
            _text(metric), *(_text(cell.value + (cell.mark or "\N{NO-BREAK SPACE}")) for cell in cells)
        )
    return table


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown, as the recommender gives no estimate"
    amount = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    return f"roughly {amount} on two cores with an empty cache"
