"""A MkDocs hook that makes the reference pages from the code."""

import html
import importlib
import json

from mkdocs.structure.files import File

from cfxkit.components.hooks import KINDS
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.schema import describe_components, summary_of
from cfxkit.testing.suite import CHECKS


def on_files(files, config):
    for name, lines in (("components.md", components()), ("api.md", api()), ("checks.md", checks())):
        files.append(File.generated(config, name, content="\n".join(lines)))
    return files


def cell(text):
    return html.escape(text, quote=False).replace("|", "&#124;").replace("*", "&#42;")


def components():
    yield "# Components\n\n`cfxkit plugins` lists the same, with those of your own plugins."
    described = describe_components(Registry())
    for kind in KINDS:
        yield f"\n## {kind}"
        for own in (own for own in described if own["kind"] == kind):
            yield f"\n### `{own['name']}`\n\n{cell(own['summary'])}\n"
            yield from ["| Option | Type | Default | Meaning |", "|---|---|---|---|"] * bool(own["options"])
            for name, option in own["options"].items():
                default = "" if option["default"] is None else json.dumps(option["default"])
                cells = (option["type"], "required" if option["required"] else default, option["doc"])
                yield f"| `{name}` | {' | '.join(map(cell, cells))} |"


def api():
    yield "# Python API"
    for module in map(importlib.import_module, ("cfxkit", "cfxkit.embedding", "cfxkit.testing")):
        yield f"\n## {module.__name__}\n\n{module.__doc__}"
        for name in sorted(module.__all__, key=str.lower):
            yield f"\n::: {module.__name__}.{name}"
            yield "    options: {show_root_heading: true, heading_level: 3}"


def checks():
    yield "# Conformance checks\n\n[How to run them](plugins.md#testing).\n"
    yield "| Check | For | It requires |\n|---|---|---|"
    for check, (whom, _) in CHECKS.items():
        yield f"| `{check.__name__}` | {whom} | {summary_of(check)} |"
