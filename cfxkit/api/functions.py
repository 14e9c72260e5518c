"""The functions that the commands are thin layers over."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfxkit.base.errors import needing_extra
from cfxkit.base.progress import Progress
from cfxkit.pipeline.document import overridden, read_document
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.spec import Pipeline
from cfxkit.pipeline.validation import validate
from cfxkit.results.records import Plan, Run

if TYPE_CHECKING:
    import pandas as pd

    from cfxkit.api.starter import Starter

StrPath = str | os.PathLike[str]


def run(
    pipeline: StrPath | Mapping[str, Any],
    *,
    interactions: "pd.DataFrame | StrPath | None" = None,
    items: "pd.DataFrame | StrPath | None" = None,
    overrides: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Run:
    """Run a pipeline, write its folder, and return the results.

    Args:
        pipeline: a TOML file, or a mapping of the same shape whose paths start at the working folder.
        interactions: a DataFrame or file to use as `data.interactions`.
        items: a DataFrame or file to use as `data.items`.
        overrides: values by dotted key, as `--set` gives them.
        out: the run's folder. Default: one under `runs/`, named for the pipeline and its content.
        plugins: modules, objects or Python files with hook implementations, besides the installed ones.
        progress: whether to show progress on standard error.
        workers: how many local worker processes to start. Default: none.
        scheduler: the address of a Dask scheduler whose workers to use instead.

    Raises:
        InputError: the pipeline, the data or `out` is at fault.
        ComponentError: a component failed, or gave an answer that its protocol forbids.
    """
    loaded = _load(pipeline, interactions, items, overrides, plugins)
    # Late, so that a mistake in the pipeline is reported at once.
    from cfxkit.engine.runner import execute
    from cfxkit.engine.workers.sharing import Workers

    return execute(
        loaded,
        None if out is None else Path(out).expanduser(),
        Progress(progress),
        Workers(workers, scheduler),
    )


def check(
    pipeline: StrPath | Mapping[str, Any],
    *,
    interactions: "pd.DataFrame | StrPath | None" = None,
    items: "pd.DataFrame | StrPath | None" = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Sequence[object] = (),
) -> Plan:
    """Validate a pipeline and read its data, training nothing. The arguments are those of `run`."""
    loaded = _load(pipeline, interactions, items, overrides, plugins)
    from cfxkit.engine.planning import make_plan

    return make_plan(loaded, Progress(visible=False))


def init(
    interactions: StrPath,
    *,
    items: StrPath | None = None,
    columns: Mapping[str, str | int] | None = None,
    out: StrPath = "pipeline.toml",
) -> "Starter":
    """Write a pipeline that runs on a file or folder of interactions, and say what was chosen.

    `columns` names those that cannot be told from the header. An existing `out` is never replaced.
    """
    from cfxkit.api.starter import write_starter

    return write_starter(Path(interactions), None if items is None else Path(items), columns or {}, Path(out))


def serve(
    run: Run | StrPath,
    *,
    port: int | None = None,
    recommender: object | None = None,
    llm: Mapping[str, Any] | None = None,
    plugins: Sequence[object] = (),
) -> None:
    """Serve a finished run's explorer on loopback, until Ctrl-C. The last arguments are `Inspector`'s."""
    from cfxkit.api.views import Inspector

    inspector = Inspector(run, recommender=recommender, llm=llm, plugins=plugins)
    with needing_extra("The explorer"):
        from cfxkit.api.explorer.server import listen
    listen(
        inspector,
        port,
        lambda address: print(f"The explorer is at {address} Stop it with Ctrl-C.", flush=True),
    )


def new_plugin(name: StrPath, kind: str) -> Path:
    """Create the folder `name`: an installable package with a working component, its test and a pipeline."""
    from cfxkit.api.scaffold.creating import create_plugin

    return create_plugin(Path(name).expanduser(), kind)


def _load(
    pipeline: StrPath | Mapping[str, Any],
    interactions: Any,
    items: Any,
    overrides: Mapping[str, Any] | None,
    plugins: Sequence[object],
) -> Pipeline:
    path = None if isinstance(pipeline, Mapping) else Path(pipeline)
    document = pipeline if isinstance(pipeline, Mapping) else read_document(Path(pipeline))
    tables = {
        key: Path(table).expanduser().absolute() if isinstance(table, str | os.PathLike) else table
        for key, table in (("data.interactions", interactions), ("data.items", items))
        if table is not None
    }
    if interactions is not None:
        tables["data.use"] = "table"
    return validate(
        overridden(document, {**tables, **(overrides or {})}), path, Registry.with_plugins(plugins)
    )
