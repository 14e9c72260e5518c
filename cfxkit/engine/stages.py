"""Times a run's stages, and caches their results.

A *fingerprint* is a hash of a thing. A *key* is a stage's: the hash of all that its result depends on.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from attrs import define, frozen

from cfxkit.base.cache import STAGES, Entry, cache_folder, claim
from cfxkit.base.errors import in_stage
from cfxkit.base.hashing import PartialFingerprint, fingerprint, is_partial
from cfxkit.base.jobs import Jobs, records_of
from cfxkit.base.progress import Progress
from cfxkit.pipeline.code import environment_fingerprint
from cfxkit.pipeline.component import Component, plain

_T = TypeVar("_T")
_RESULT = "result"
_SECONDS = "first.seconds"


@frozen(eq=False)
class Result(Generic[_T]):
    """A stage's value. A later stage that lists it in `depends_on` is keyed by all that this one was."""

    value: _T
    key: str = PartialFingerprint()


@frozen
class Storage(Generic[_T]):
    """How a stage's value is kept in a folder. Never by pickle: the cache is not trusted to hold code."""

    save: Callable[[_T, Path], object]
    load: Callable[[Path], _T]
    worth_keeping: Callable[[_T], bool] = lambda value: True
    """A failure may be transient, so a value that holds one is not kept, and nor is what depends on it."""


def in_file(
    to_bytes: Callable[[_T], bytes],
    load: Callable[[Path], _T],
    worth_keeping: Callable[[_T], bool] = lambda value: True,
) -> Storage[_T]:
    return Storage(
        lambda value, folder: (folder / _RESULT).write_bytes(to_bytes(value)),
        lambda folder: load(folder / _RESULT),
        worth_keeping,
    )


def as_records(record: Any) -> Storage[list[Any]]:
    """For a list of records of this type."""
    codec = records_of(list[record])
    return in_file(codec.encode, lambda file: codec.decode(file.read_bytes()), none_failed)


def none_failed(records: Sequence[Any]) -> bool:
    return not any(getattr(record, "error", None) for record in records)


@define
class Stage:
    name: str
    method: str | None
    seconds: float = 0
    cached: bool = False
    first_seconds: float | None = None
    """What it took when it was computed, if that was in an earlier run."""


class Stages:
    """Only computes, as a question about one user needs."""

    def run(
        self,
        name: str,
        depends_on: Sequence[Any],
        compute: Callable[[], _T],
        storage: Storage[_T],
        method: str | None = None,
    ) -> Result[_T]:
        """`depends_on` holds results, components and plain values."""
        with in_stage(name, method):
            return Result(compute())


class CachedStages(Stages):
    """A run's: each stage is timed, and is taken from the cache if an intact entry has its key."""

    def __init__(self, progress: Progress) -> None:
        self.log: list[Stage] = []
        self.jobs = Jobs()
        self._progress = progress
        self._folder = cache_folder() / STAGES

    @contextmanager
    def timed(self, name: str, method: str | None = None) -> Iterator[Stage]:
        stage = Stage(name, method)
        title = f"{name} {method or ''}".strip()
        start = time.perf_counter()
        with self._progress.task(title), in_stage(name, method):
            yield stage
        stage.seconds = round(time.perf_counter() - start, 4)
        self.log.append(stage)
        self._progress.say(f"{title}: {'cached' if stage.cached else f'{stage.seconds:.2f} s'}")

    def run(
        self,
        name: str,
        depends_on: Sequence[Any],
        compute: Callable[[], _T],
        storage: Storage[_T],
        method: str | None = None,
    ) -> Result[_T]:
        with in_stage(name, method):
            key = key_of(name, depends_on)
        with self.timed(name, method) as stage:
            value = compute() if is_partial(key) else self._cached(stage, key, compute, storage)
        return Result(value, key) if storage.worth_keeping(value) else Result(value)

    def _cached(self, stage: Stage, key: str, compute: Callable[[], _T], storage: Storage[_T]) -> _T:
        entry = Entry(self._folder / f"{stage.name}-{key[:32]}")
        waiting = f"Waiting for another run that is working on {stage.name}."
        with claim(entry.lock, lambda: self._progress.say(waiting)):
            stage.cached = entry.is_intact()
            if stage.cached:
                with suppress(OSError):
                    os.utime(entry.folder)  # pruning goes by last use
                stage.first_seconds = float((entry.folder / _SECONDS).read_text())
                return storage.load(entry.folder)
            start = time.perf_counter()
            with self.jobs.keeping_parts_in(entry.parts):
                value = compute()
            stage.first_seconds = round(time.perf_counter() - start, 4)
            if storage.worth_keeping(value):
                with entry.writing() as folder:
                    storage.save(value, folder)
                    (folder / _SECONDS).write_text(str(stage.first_seconds))
            return value


def key_of(name: str, depends_on: Sequence[Any]) -> str:
    return fingerprint(name, *map(_key_part, depends_on), environment_fingerprint())


def _key_part(dependency: Any) -> Any:
    if isinstance(dependency, Result):
        return dependency.key
    if isinstance(dependency, Component):
        return dependency.fingerprint()
    return plain(dependency)
