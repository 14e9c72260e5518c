"""The `cfxkit` command: its arguments and its exit status."""

import argparse
import gc
import importlib.metadata
import os
import sys
from collections.abc import Callable, Sequence

from cfxkit.base.errors import ClusterError, ComponentError, InputError, is_full_disk
from cfxkit.cli import commands
from cfxkit.cli.printing import complain
from cfxkit.components.hooks import KINDS

_RESUMES = "The same command goes on from the work that is finished."


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 on success, 2 for a mistake in the input, 1 otherwise."""
    if arguments is None:  # as a program: what was imported lives to the end, so collecting it is wasted time
        gc.freeze()
    options = _parser().parse_args(arguments)
    try:
        options.command(options)
        sys.stdout.flush()
        return 0
    except InputError as error:
        complain(f"Error: {error}")
        return 2
    except ComponentError as error:
        commands.report_failure(error)
    except ClusterError as error:
        complain(f"Error: {error} {_RESUMES}")
    except KeyboardInterrupt:
        complain(f"Interrupted. {_RESUMES}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
    except OSError as error:
        if not is_full_disk(error):
            raise
        complain(
            f"Error: cannot write: {error.strerror}. Make room, for which `cfxkit cache` may help. {_RESUMES}"
        )
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cfxkit", description="Explain a recommender's recommendations.")
    parser.add_argument(
        "--version", action="version", version=f"cfxkit {importlib.metadata.version('cfxkit')}"
    )
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        command: Callable[[argparse.Namespace], None],
        summary: str,
        *groups: Callable[[argparse.ArgumentParser], object],
    ) -> argparse.ArgumentParser:
        own = choices.add_parser(command.__name__.replace("_", "-"), help=summary, description=summary)
        own.set_defaults(command=command)
        for add_arguments in groups:
            add_arguments(own)
        return own

    run = add(commands.run, "run a pipeline", _pipeline)
    run.add_argument("--out", metavar="DIR", help="the run's folder (default: a new one under runs/)")
    run.add_argument("--workers", type=int, metavar="N", help="start N local worker processes")
    run.add_argument("--scheduler", metavar="ADDRESS", help="use the workers of this Dask scheduler")
    add(commands.check, "validate a pipeline and its data; train nothing", _pipeline)
    add(commands.init, "write a pipeline for your own file", _log)

    explain = add(commands.explain, "one user's recommendations and explanations", _finished_run, _json)
    explain.add_argument("--user", required=True, metavar="ID")
    explain.add_argument(
        "--why-not", metavar="ITEM", help="what keeps this item, by ID or title, below the first"
    )
    explain.add_argument(
        "--without", nargs="+", action="extend", metavar="ITEM", help="the list without these items"
    )
    serve = add(commands.serve, "the interactive explorer, on loopback", _finished_run)
    serve.add_argument("--port", type=int, help="default: 8750, or any free one if that is taken")
    serve.add_argument(
        "--llm",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an [llm] setting, for ranking edited reasons",
    )
    compare = add(commands.compare, "runs side by side, with paired tests against the first", _json)
    compare.add_argument("first", metavar="RUN")
    compare.add_argument("others", nargs="+", metavar="RUN")
    compare.add_argument("--export", metavar="DIR", help="also write the tables as CSV and LaTeX")
    export = add(commands.export, "write a run's report, tables and figures as files")
    export.add_argument("run", metavar="RUN")
    export.add_argument("folder", metavar="DIR", help="a new or empty folder")

    add(commands.plugins, "list the installed components and their options", _json)
    new = add(commands.new_plugin, "create an installable, tested plugin")
    new.add_argument("name", metavar="NAME", help="of the folder, and of the component in pipelines")
    new.add_argument("--kind", required=True, metavar="KIND", help=", ".join(KINDS))
    add(commands.schema, "print the JSON Schema of pipeline files, with the installed components")
    add(commands.cache, "show the cache's size, or prune it", _pruning)
    return parser


def _pipeline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the pipeline, a TOML file")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override one setting; may be repeated",
    )


def _log(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.add_argument(
        "file", metavar="DATA_FILE", help="the interactions: a file, or a MovieLens or RecBole folder"
    )
    parser.add_argument("--items", metavar="FILE", help="titles and descriptions")
    for role in commands.ROLES:
        parser.add_argument(
            f"--{role}", metavar="COLUMN", help=f"the {role} column's name, or position from 0"
        )
    parser.add_argument("--out", metavar="FILE", default="pipeline.toml", help="default: pipeline.toml")


def _finished_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder")
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file that the run took a component from",
    )


def _json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _pruning(parser: argparse.ArgumentParser) -> None:
    prune = parser.add_subparsers(metavar="ACTION").add_parser(
        "prune", help="delete cached stages; by default all"
    )
    prune.add_argument("--older-than", type=float, metavar="DAYS", help="only those unused for so long")
    prune.add_argument("--keep-gb", type=float, metavar="GB", help="only down to this size, oldest first")
    prune.add_argument("--embeddings", action="store_true", help="also all embeddings")
    prune.add_argument(
        "--answers", action="store_true", help="also all LLM answers, which may have been paid for"
    )
