"""Times a run's stages, and keeps their results in a cache keyed by content."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import attrs
from attrs import define, frozen

from cfxkit.base.cache import STAGES, Entry, cache_folder, claim
from cfxkit.base.errors import in_stage
from cfxkit.base.hashing import fingerprint, is_partial
from cfxkit.base.jobs import Jobs, records_of
from cfxkit.base.progress import Progress
from cfxkit.components.context import Context
from cfxkit.components.records import Outcome
from cfxkit.pipeline.code import environment_fingerprint
from cfxkit.pipeline.component import Component, plain

_T = TypeVar("_T")
_RESULT, _SECONDS = "result.msgpack", "first.seconds"


@define
class Stage:
    name: str
    method: str | None
    seconds: float = 0
    cached: bool = False


class Stages:
    def __init__(self, progress: Progress) -> None:
        self.log: list[Stage] = []
        self.first_seconds: list[float] = []
        """For each of `log`, what it took when it was computed, which may have been in an earlier run."""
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
        self.first_seconds.append(stage.seconds)
        self._progress.say(f"{title}: {'cached' if stage.cached else f'{stage.seconds:.2f} s'}")

    def files(
        self,
        name: str,
        key: str,
        compute: Callable[[], _T],
        save: Callable[[_T, Path], object],
        load: Callable[[Path], _T],
        method: str | None = None,
        worth_keeping: Callable[[_T], bool] = lambda result: True,
    ) -> _T:
        """A stage's result, from the folder that `save` filled for the same `key` if that is intact."""
        if is_partial(key):
            with self.timed(name, method):
                return compute()
        entry = Entry(self._folder / f"{name}-{fingerprint(key, environment_fingerprint())[:32]}")
        waiting = f"Waiting for another run that is working on {name}."
        with self.timed(name, method) as stage, claim(entry.lock, lambda: self._progress.say(waiting)):
            stage.cached = entry.is_intact()
            if stage.cached:
                with suppress(OSError):
                    os.utime(entry.folder)  # pruning goes by last use
                result = load(entry.folder)
                seconds = float((entry.folder / _SECONDS).read_text())
            else:
                start = time.perf_counter()
                with self.jobs.keeping_parts_in(entry.parts):
                    result = compute()
                seconds = round(time.perf_counter() - start, 4)
                if worth_keeping(result):
                    with entry.writing() as folder:
                        save(result, folder)
                        (folder / _SECONDS).write_text(str(seconds))
        self.first_seconds[-1] = seconds
        return result

    def value(self, name: str, key: str, compute: Callable[[], _T], hint: Any, **options: Any) -> _T:
        """As `files`, for records of type `hint`."""
        codec = records_of(hint)
        return self.files(
            name,
            key,
            compute,
            lambda result, folder: (folder / _RESULT).write_bytes(codec.encode(result)),
            lambda folder: codec.decode((folder / _RESULT).read_bytes()),
            **options,
        )


class _MayFail(Protocol):
    @property
    def error(self) -> str | None: ...


_Record = TypeVar("_Record", bound=_MayFail)


@frozen
class Explained:
    outcomes: dict[int, Outcome]
    key: str
    """A fingerprint of all that the outcomes depend on."""


@define
class StageChain:
    method: str
    key: str
    context: Context
    stages: Stages
    earlier: Mapping[str, Explained]

    def run(
        self,
        title: str,
        component: Component[Any],
        work: Callable[[Component[Any], Context], dict[int, _Record]],
        record: type[_Record],
    ) -> dict[int, _Record]:
        """Records by user. A user's failure may be passing, so results that hold one are not cached."""
        named = {other: self.earlier[other] for other in component.method_references.values()}
        retraining = plain(self.context.retraining) if "retrain" in component.needs else None
        self.key = fingerprint(
            self.key, component.fingerprint(), retraining, [other.key for other in named.values()]
        )
        context = attrs.evolve(
            component.bind(self.context),
            outcomes={other: explained.outcomes for other, explained in named.items()},
        )
        records = self.stages.value(
            title,
            self.key,
            lambda: work(component, context),
            dict[int, record],  # type: ignore[valid-type]
            method=self.method,
            worth_keeping=lambda result: not _failures(result),
        )
        self.key = fingerprint(self.key, _failures(records))
        return records


def _failures(records: Mapping[int, _MayFail]) -> dict[int, str]:
    return {user: record.error for user, record in records.items() if record.error}
