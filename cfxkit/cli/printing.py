"""Text from data, LLMs and plugins is never read as markup or control codes."""

import json
import re
import sys
from typing import TYPE_CHECKING, Any

import msgspec
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from cfxkit.report.grids import Grid

_CONTROL_CODES = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MOST_COLUMNS = 5
_ARROWS = {"higher": " ↑", "lower": " ↓"}


def text(words: str, style: str = "") -> Text:
    return Text(_CONTROL_CODES.sub(" ", words), style)


def console() -> Console:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a title must not crash a console that lacks its letters
    return Console()


def say(*lines: str, style: str = "") -> None:
    console().print(text("\n".join(lines), style), soft_wrap=True)


def say_under(heading: str, *lines: str) -> None:
    say(f"\n{heading}", style="bold")
    for line in lines:
        console().print(Padding(text(line), (0, 0, 0, 2), expand=False))


def complain(message: str, style: str = "red") -> None:
    Console(stderr=True).print(text(message, style), soft_wrap=True)


def show_json(value: Any) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=1))  # in ASCII, so without control codes


def show_table(header: list[str], rows: list[list[str]], left: int = 1) -> None:
    """The first `left` columns are text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD)
    for at, name in enumerate(header):
        table.add_column(text(name), justify="left" if at < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    console().print(table)


def show_grid(grid: "Grid") -> None:
    """An arrow after a row's name points the better way."""
    arrows = {name: _ARROWS.get(meaning.better, "") for name, meaning in grid.meanings.items()}
    for piece in grid.pieces(_MOST_COLUMNS):
        rows = []
        for name, cells in piece.rows.items():
            values = [cell.value + (cell.mark or "\N{NO-BREAK SPACE}") for cell in cells]
            rows.append([name + arrows.get(name, ""), *values])
        show_table([piece.title, *piece.columns], rows)
