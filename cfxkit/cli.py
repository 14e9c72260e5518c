"""The `cfxkit` command."""

import argparse
import gc
import importlib.metadata
import json
import os
import sys
from collections.abc import Sequence

from cfxkit import api, terminal
from cfxkit.catalogue import describe_components
from cfxkit.config.document import parse_override
from cfxkit.errors import InputError
from cfxkit.registry import Registry

_ROLES = ("user", "item", "rating", "timestamp")


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 on success, 2 for a mistake in the input, 1 otherwise."""
    if arguments is None:  # as a program: what was imported lives to the end, so collecting it is wasted time
        gc.freeze()
    options = _parser().parse_args(arguments)
    try:
        options.command(options)
        sys.stdout.flush()
    except InputError as error:
        terminal.complain(f"Error: {error}")
        return 2
    except KeyboardInterrupt:
        terminal.complain("Interrupted. The same command goes on from the last finished stage.")
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
        return 1
    return 0


def _run(options: argparse.Namespace) -> None:
    overrides = dict(map(parse_override, options.set))
    terminal.show_run(api.run(options.file, overrides=overrides, out=options.out, progress=True))


def _check(options: argparse.Namespace) -> None:
    terminal.show_plan(api.check(options.file, overrides=dict(map(parse_override, options.set))))


def _init(options: argparse.Namespace) -> None:
    named = {role: name for role in _ROLES if (name := getattr(options, role)) is not None}
    columns = {role: int(name) if name.isdecimal() else name for role, name in named.items()}
    terminal.show_starter(api.init(options.file, items=options.items, columns=columns, out=options.out))


def _plugins(options: argparse.Namespace) -> None:
    registry = Registry()
    components = describe_components(registry)
    if options.json:
        print(json.dumps(components, indent=1))
    else:
        terminal.show_components(components)
    for failure in registry.failures:
        terminal.complain(failure)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cfxkit", description="Explain a recommender's recommendations.")
    parser.add_argument(
        "--version", action="version", version=f"cfxkit {importlib.metadata.version('cfxkit')}"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    pipeline = argparse.ArgumentParser(add_help=False)
    pipeline.add_argument("file", metavar="FILE", help="the pipeline, a TOML file")
    pipeline.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override one setting; may be repeated",
    )

    run = commands.add_parser("run", parents=[pipeline], help="run a pipeline")
    run.add_argument("--out", metavar="DIR", help="the run's folder (default: a new one under runs/)")
    run.set_defaults(command=_run)
    check = commands.add_parser(
        "check", parents=[pipeline], help="validate a pipeline and its data; train nothing"
    )
    check.set_defaults(command=_check)
    init = commands.add_parser("init", help="write a pipeline for your own file", allow_abbrev=False)
    init.add_argument(
        "file", metavar="DATA_FILE", help="the interactions: a file, or a MovieLens or RecBole folder"
    )
    init.add_argument("--items", metavar="FILE", help="titles and descriptions")
    for role in _ROLES:
        init.add_argument(f"--{role}", metavar="COLUMN", help=f"the {role} column's name, or position from 0")
    init.add_argument("--out", metavar="FILE", default="pipeline.toml", help="default: pipeline.toml")
    init.set_defaults(command=_init)
    plugins = commands.add_parser("plugins", help="list the installed components and their options")
    plugins.add_argument("--json", action="store_true", help="print JSON")
    plugins.set_defaults(command=_plugins)
    return parser
