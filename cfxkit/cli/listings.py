"""What `plugins` and `cache` print."""

import itertools
import json
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal
from rich.text import Text

from cfxkit.base.cache import cache_folder
from cfxkit.cli.printing import console, say, show_table, text

if TYPE_CHECKING:
    from cfxkit.base.pruning import CachePart

_LONGEST_DEFAULT = 50


def show_components(components: list[dict[str, Any]]) -> None:
    lines = []
    for kind, group in itertools.groupby(components, lambda component: component["kind"]):
        lines.append(text(kind, "bold underline"))
        for component in group:
            name = text(f"  {component['name']}", "bold")
            lines.append(name + text(f" ({component['package']}) {component['summary']}"))
            for option_name, option in component["options"].items():
                lines.append(text(f"      {_option_line(option_name, option)}", "dim"))
    console().print(Text("\n").join(lines), soft_wrap=True)


def show_cache(parts: "list[CachePart]", freed: int | None) -> None:
    if freed is not None:
        say(f"Freed {decimal(freed)}.")
    say(f"{cache_folder()} holds {decimal(sum(part.bytes for part in parts))}.")
    if parts:
        show_table(
            ["", "entries", "size"], [[part.name, f"{part.entries:,}", decimal(part.bytes)] for part in parts]
        )


def _option_line(name: str, option: dict[str, Any]) -> str:
    default = "" if option["default"] is None else f" = {json.dumps(option['default'])}"
    if len(default) > _LONGEST_DEFAULT:
        default = f"{default[:_LONGEST_DEFAULT]}..."
    required = ", required" if option["required"] else ""
    return f"{name}{default} ({option['type']}{required}) {option['doc']}"
