"""What a run gives its workers: its plugins' code, its data and its model."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from attrs import frozen

from cfxkit.base.errors import InputError, needing_extra
from cfxkit.base.jobs import Executor, Jobs
from cfxkit.base.progress import Progress
from cfxkit.data.dataset import Dataset
from cfxkit.engine import guards
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.spec import Pipeline

_MOST_WORKERS = 256


@frozen
class Workers:
    count: int | None = None
    scheduler: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.count is not None and self.scheduler is not None:
            raise InputError("Give --workers or --scheduler, not both: a scheduler has workers of its own.")
        if self.count is not None and not 1 <= self.count <= _MOST_WORKERS:
            raise InputError(f"--workers must be from 1 to {_MOST_WORKERS}.")

    @contextmanager
    def serving(self, jobs: Jobs, pipeline: Pipeline, data: Dataset, progress: Progress) -> Iterator[None]:
        if self.count is None and self.scheduler is None:
            yield
            return
        with needing_extra("Running on workers"):
            from cfxkit.engine.workers.connecting import connect
        with connect(self.count, self.scheduler, progress) as cluster:
            components = [pipeline.recommender, *pipeline.method_components]
            cluster.carry({package for component in components for package in component.packages})
            if "refit" in pipeline.recommender.offers:  # such a model works in torch
                cluster.import_ahead("cfxkit.embedding")
            cluster.share(data, lambda: partial(Dataset.load, data.to_bytes()))
            cluster.share(pipeline.recommender)
            jobs.cluster = cluster
            try:
                yield
            finally:
                jobs.cluster = None


def share_model(cluster: Executor, model: Any, recommender: Component[Any], data: Dataset) -> None:
    """As the files that it saves, so that any recommender works, whatever its model holds."""

    def recipe() -> "partial[Any]":
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder))
            files = (file for file in Path(folder).rglob("*") if file.is_file())
            return partial(
                _load,
                recommender,
                {file.relative_to(folder).as_posix(): file.read_bytes() for file in files},
                data,
            )

    cluster.share(model.unguarded, recipe)


def _load(recommender: Component[Any], files: dict[str, bytes], data: Dataset) -> Any:
    folder = Path(tempfile.mkdtemp(prefix="cfxkit-"))
    # A model may read its files late, so they stay for as long as the worker has the run's data.
    weakref.finalize(data, shutil.rmtree, folder, ignore_errors=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return guards.load_model(recommender, data, folder).unguarded
