"""What each command does. Each imports only what it needs, so that all of them start quickly."""

import shlex
import traceback
from argparse import Namespace
from typing import Any

import attrs

from cfxkit.api import functions
from cfxkit.base.errors import ComponentError
from cfxkit.cli.printing import complain, say, show_json
from cfxkit.pipeline.document import parse_override
from cfxkit.pipeline.registry import Registry

ROLES = ("user", "item", "rating", "timestamp")


def run(options: Namespace) -> None:
    overrides = dict(map(parse_override, options.set))
    spread = {"workers": options.workers, "scheduler": options.scheduler}
    finished = functions.run(options.file, overrides=overrides, out=options.out, progress=True, **spread)
    from cfxkit.cli.runs import show_run

    show_run(finished)


def check(options: Namespace) -> None:
    plan = functions.check(options.file, overrides=dict(map(parse_override, options.set)))
    from cfxkit.cli.runs import show_plan

    show_plan(plan)


def init(options: Namespace) -> None:
    from cfxkit.cli.runs import show_starter

    named = {role: name for role in ROLES if (name := getattr(options, role)) is not None}
    columns = {role: int(name) if name.isdecimal() else name for role, name in named.items()}
    show_starter(functions.init(options.file, items=options.items, columns=columns, out=options.out))


def explain(options: Namespace) -> None:
    from cfxkit.api.views import Inspector
    from cfxkit.cli import answers

    inspector = Inspector(options.run, plugins=options.plugin)
    answer = inspector.user(options.user)
    why_not = None if options.why_not is None else inspector.why_not(answer.user, options.why_not)
    what_if = inspector.what_if(answer.user, options.without) if options.without else None
    alternatives = [] if why_not or what_if else inspector.alternatives(answer)
    if options.json:
        asked: dict[str, Any] = {"alternatives": alternatives, "why_not": why_not, "what_if": what_if}
        show_json(attrs.asdict(answer) | asked)
        return
    answers.show_user(answer, alternatives, inspector.data)
    if why_not:
        answers.show_why_not(why_not, inspector.data)
    if what_if:
        answers.show_what_if(what_if, inspector.data)


def serve(options: Namespace) -> None:
    llm = dict(map(parse_override, options.llm)) or None
    functions.serve(options.run, port=options.port, llm=llm, plugins=options.plugin)


def compare(options: Namespace) -> None:
    from cfxkit.cli.runs import show_comparison
    from cfxkit.report import exporting
    from cfxkit.results import comparing

    comparison = comparing.compare([options.first, *options.others])
    if options.export:
        exporting.export_comparison(comparison, options.export)
    (show_json if options.json else show_comparison)(comparison)


def export(options: Namespace) -> None:
    from cfxkit.report import exporting

    say(*map(str, exporting.export(options.run, options.folder)))


def plugins(options: Namespace) -> None:
    from cfxkit.cli.listings import show_components
    from cfxkit.pipeline.schema import describe_components

    registry = Registry()
    (show_json if options.json else show_components)(describe_components(registry))
    for failure in registry.failures:
        complain(failure)


def new_plugin(options: Namespace) -> None:
    folder = functions.new_plugin(options.name, options.kind)
    steps = [f"cd {shlex.quote(str(folder))}", "pip install -e .", "pytest", "cfxkit run pipeline.toml"]
    say(f"Created {folder}, a {options.kind}. Next:", *(f"  {step}" for step in steps))


def schema(options: Namespace) -> None:
    from cfxkit.pipeline.schema import pipeline_schema

    show_json(pipeline_schema(Registry()))


def cache(options: Namespace) -> None:
    from cfxkit.base.pruning import cache_contents, prune_cache
    from cfxkit.cli.listings import show_cache

    limits = {
        name: getattr(options, name)
        for name in ("older_than", "keep_gb", "embeddings", "answers")
        if name in options
    }
    freed = prune_cache(**limits) if limits else None
    show_cache(cache_contents(), freed)


def report_failure(error: ComponentError) -> None:
    """A plugin's author needs its traceback, and its user the line after it."""
    if error.__cause__:
        complain("".join(traceback.format_exception(error.__cause__)), "dim")
    complain(f"Error: {error}")
