"""The `cfxkit` command. Each subcommand imports only what it needs, so that all of them start quickly."""

import gc
import os
import shlex
import sys
import traceback
from collections.abc import Iterable, Sequence
from typing import Any

import click

from cfxkit.api import functions
from cfxkit.base.errors import ClusterError, ComponentError, InputError, is_full_disk
from cfxkit.cli.printing import complain, say, show_json
from cfxkit.components.hooks import KINDS
from cfxkit.pipeline.document import parse_override
from cfxkit.pipeline.registry import Registry

_RESUMES = "The same command goes on from the work that is finished."

_set_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Override one setting. May be repeated."
)
_plugin_option = click.option(
    "--plugin",
    "plugin_files",
    multiple=True,
    metavar="FILE",
    help="A Python file that the run took a component from. May be repeated.",
)
_llm_option = click.option(
    "--llm", multiple=True, metavar="KEY=VALUE", help="An [llm] setting, for answers that the run lacks."
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 on success, 2 for a mistake in the input, 1 otherwise."""
    if arguments is None:
        gc.freeze()  # in a program, what was imported lives to the end, so collecting it is wasted time
        arguments = sys.argv[1:]
    try:
        # click's own `main` would take a plugin's EOFError for Ctrl-C, and exit instead of returning.
        with cli.make_context("cfxkit", list(arguments)) as context:
            cli.invoke(context)
        sys.stdout.flush()
        return 0
    except click.exceptions.Exit as finished:  # after --help or --version
        return finished.exit_code
    except click.UsageError as error:
        error.show()
        return 2
    except InputError as error:
        complain(f"Error: {error}")
        return 2
    except ComponentError as error:
        if error.__cause__:  # a plugin's author needs its traceback, and its user the line after it
            complain("".join(traceback.format_exception(error.__cause__)), "dim")
        complain(f"Error: {error}")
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


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cfxkit", message="cfxkit %(version)s")
def cli() -> None:
    """Explain a recommender's recommendations."""


@cli.command()
@click.argument("file")
@_set_option
@click.option("--out", metavar="DIR", help="The run's folder. Default: a new one under runs/.")
@click.option("--workers", type=int, metavar="N", help="Start N local worker processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
def run(
    file: str, settings: Sequence[str], out: str | None, workers: int | None, scheduler: str | None
) -> None:
    """Run a pipeline.

    FILE is the pipeline, a TOML file.
    """
    finished = functions.run(
        file, overrides=_overrides(settings), out=out, progress=True, workers=workers, scheduler=scheduler
    )
    from cfxkit.cli.runs import show_run

    show_run(finished)


@cli.command()
@click.argument("file")
@_set_option
def check(file: str, settings: Sequence[str]) -> None:
    """Validate a pipeline and its data, and train nothing.

    FILE is the pipeline, a TOML file.
    """
    plan = functions.check(file, overrides=_overrides(settings))
    from cfxkit.cli.runs import show_plan

    show_plan(plan)


@cli.command()
@click.argument("data_file")
@click.option("--items", metavar="FILE", help="Titles and descriptions.")
@click.option("--user", metavar="COLUMN", help="The user column's name, or position from 0.")
@click.option("--item", metavar="COLUMN", help="The item column's name, or position from 0.")
@click.option("--rating", metavar="COLUMN", help="The rating column's name, or position from 0.")
@click.option("--timestamp", metavar="COLUMN", help="The timestamp column's name, or position from 0.")
@click.option("--out", metavar="FILE", default="pipeline.toml", help="Default: pipeline.toml.")
def init(data_file: str, items: str | None, out: str, **column_by_role: str | None) -> None:
    """Write a pipeline for your own file.

    DATA_FILE holds the interactions: a file, or a MovieLens or RecBole folder.
    """
    from cfxkit.cli.runs import show_starter

    columns: dict[str, str | int] = {}
    for role in ("user", "item", "rating", "timestamp"):
        column = column_by_role[role]
        if column is not None:
            columns[role] = int(column) if column.isdecimal() else column
    show_starter(functions.init(data_file, items=items, columns=columns, out=out))


class _ExplainCommand(click.Command):
    """Reads `--without A B` as `--without A --without B`, as click has no option of varying length."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            follows_an_item = words[-2:-1] == ["--without"]
            is_flag = word.startswith("--") or word in ctx.help_option_names
            if follows_an_item and not is_flag:
                words.append("--without")
            words.append(word)
        return super().parse_args(ctx, words)


@cli.command(cls=_ExplainCommand)
@click.argument("run")
@click.option("--user", required=True, metavar="ID", help="The user to explain.")
@click.option("--item", metavar="ITEM", help="Explain just this item, by ID or title.")
@click.option("--method", metavar="NAME", help="The run's method that explains. Default: its first.")
@click.option("--why-not", metavar="ITEM", help="Say what keeps this item below the first.")
@click.option("--without", multiple=True, metavar="ITEM...", help="Answer for the list without these items.")
@_llm_option
@_plugin_option
@_json_option
def explain(
    run: str,
    user: str,
    item: str | None,
    method: str | None,
    why_not: str | None,
    without: Sequence[str],
    llm: Sequence[str],
    plugin_files: Sequence[str],
    as_json: bool,
) -> None:
    """Show one user's recommendations and explanations.

    RUN is a run's folder.
    """
    from cfxkit.api.views import Inspector
    from cfxkit.cli import answers

    inspector = Inspector(run, llm=_overrides(llm) or None, plugins=plugin_files)
    for name in (item, why_not, *without):
        answers.point_out_titles(name, inspector.data)
    found = answers.gather(inspector, user, item, method, why_not, without)
    if as_json:
        show_json(found.as_json())
    else:
        answers.show(found, inspector.data)


@cli.command()
@click.argument("run")
@click.option("--port", type=int, metavar="PORT", help="Default: 8750, or any free one if that is taken.")
@_llm_option
@_plugin_option
def serve(run: str, port: int | None, llm: Sequence[str], plugin_files: Sequence[str]) -> None:
    """Serve the interactive explorer, on loopback.

    RUN is a run's folder.
    """
    functions.serve(run, port=port, llm=_overrides(llm) or None, plugins=plugin_files)


@cli.command()
@click.argument("first", metavar="RUN")
@click.argument("others", metavar="RUN...", nargs=-1, required=True)
@click.option("--export", "export_folder", metavar="DIR", help="Also write the tables as CSV and LaTeX.")
@_json_option
def compare(first: str, others: Sequence[str], export_folder: str | None, as_json: bool) -> None:
    """Compare runs, with paired tests against the first."""
    from cfxkit.cli.runs import show_comparison
    from cfxkit.report import exporting
    from cfxkit.results import comparing

    comparison = comparing.compare([first, *others])
    if export_folder:
        exporting.export_comparison(comparison, export_folder)
    if as_json:
        show_json(comparison)
    else:
        show_comparison(comparison)


@cli.command()
@click.argument("run")
@click.argument("folder", metavar="DIR")
def export(run: str, folder: str) -> None:
    """Write a run's report, tables and figures as files.

    RUN is a run's folder, and DIR a new or empty folder.
    """
    from cfxkit.report import exporting

    files = exporting.export(run, folder)
    say(*map(str, files))


@cli.command()
@_json_option
def plugins(as_json: bool) -> None:
    """List the installed components and their options."""
    from cfxkit.cli.listings import show_components
    from cfxkit.pipeline.schema import describe_components

    registry = Registry()
    components = describe_components(registry)
    if as_json:
        show_json(components)
    else:
        show_components(components)
    for failure in registry.failures:
        complain(failure)


@cli.command()
@click.argument("name")
@click.option("--kind", required=True, metavar="KIND", help=f"One of {', '.join(KINDS)}.")
def new_plugin(name: str, kind: str) -> None:
    """Create an installable, tested plugin.

    NAME is that of its folder, and of the component in pipelines.
    """
    folder = functions.new_plugin(name, kind)
    steps = [f"cd {shlex.quote(str(folder))}", "pip install -e .", "pytest", "cfxkit run pipeline.toml"]
    say(f"Created {folder}, a {kind}. Next:", *(f"  {step}" for step in steps))


@cli.command()
def schema() -> None:
    """Print the JSON Schema of pipeline files.

    It includes the installed components.
    """
    from cfxkit.pipeline.schema import pipeline_schema

    show_json(pipeline_schema(Registry()))


@cli.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Show the cache's size, or prune it."""
    from cfxkit.base.pruning import cache_contents
    from cfxkit.cli.listings import show_cache

    if context.invoked_subcommand is None:
        show_cache(cache_contents(), freed=None)


@cache.command()
@click.option("--older-than", type=float, metavar="DAYS", help="Only those unused for so long.")
@click.option("--keep-gb", type=float, metavar="GB", help="Only down to this size, oldest first.")
@click.option("--embeddings", is_flag=True, help="Also all embeddings.")
@click.option("--answers", is_flag=True, help="Also all LLM answers, which may have been paid for.")
def prune(older_than: float | None, keep_gb: float | None, embeddings: bool, answers: bool) -> None:
    """Delete cached stages, by default all of them."""
    from cfxkit.base.pruning import cache_contents, prune_cache
    from cfxkit.cli.listings import show_cache

    freed = prune_cache(older_than=older_than, keep_gb=keep_gb, embeddings=embeddings, answers=answers)
    show_cache(cache_contents(), freed)


def _overrides(settings: Iterable[str]) -> dict[str, Any]:
    return dict(map(parse_override, settings))
