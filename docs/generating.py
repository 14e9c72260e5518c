"""A MkDocs hook that makes the reference pages from the code."""

import html
import importlib
import json

from mkdocs.structure.files import File

import cfxkit
from cfxkit.components.hooks import KINDS
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.schema import describe_components, summary_of
from cfxkit.testing.suite import CHECKS

# Every other public name is for writing a plugin.
RUNNING = [
    "run",
    "check",
    "Plan",
    "init",
    "from_function",
    "from_torch",
    "new_plugin",
    "cache_folder",
    "cache_contents",
    "prune_cache",
    "InputError",
    "ColumnError",
    "ComponentError",
    "ClusterError",
]
RESULTS = [
    "open_run",
    "Run",
    "Explanation",
    "ReasonExplanation",
    "Measurement",
    "Comparison",
    "Questions",
    "Recommendations",
    "Inspector",
    "ReasonEditor",
    "serve",
    "export",
    "compare",
    "RunComparison",
]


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
        for component in described:
            if component["kind"] == kind:
                yield f"\n### `{component['name']}`\n\n{cell(component['summary'])}\n"
                yield from option_table(component["options"])


def option_table(options):
    if options:
        yield "| Option | Type | Default | Meaning |\n|---|---|---|---|"
    for name, option in options.items():
        default = "" if option["default"] is None else json.dumps(option["default"])
        cells = (option["type"], "required" if option["required"] else default, option["doc"])
        yield f"| `{name}` | {' | '.join(map(cell, cells))} |"


def api():
    yield "# Python API\n\nOnly the names on this page are public."
    for_plugins = set(cfxkit.__all__).difference(RUNNING, RESULTS)
    groups = {"Running": RUNNING, "Results": RESULTS, "Writing a plugin": sorted(for_plugins, key=str.lower)}
    for title, names in groups.items():
        yield f"\n## {title}"
        yield from entries("cfxkit", names, level=3)
    for module in map(importlib.import_module, ("cfxkit.embedding", "cfxkit.testing")):
        yield f"\n### {module.__name__}\n\n{module.__doc__}"
        yield from entries(module.__name__, sorted(module.__all__, key=str.lower), level=4)


def entries(module, names, level):
    # Base classes inherit most of the members that a plugin's author sets.
    options = {"show_root_heading": True, "heading_level": level, "inherited_members": True}
    for name in names:
        yield f"\n::: {module}.{name}\n    options: {json.dumps(options)}"


def checks():
    yield "# Conformance checks\n\n[How to run them](plugins.md#testing).\n"
    yield "| Check | For | It requires |\n|---|---|---|"
    for check, (whom, _) in CHECKS.items():
        yield f"| `{check.__name__}` | {whom} | {summary_of(check)} |"
