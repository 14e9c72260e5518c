"""A stage's work in pieces: each runs here or on a worker, and is on disk as soon as it is finished."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from attrs import frozen

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_DIGEST_BYTES = 32

Placement = Literal["anywhere", "threads", "here"]
"""Without workers, `threads` jobs run side by side. `here` jobs never go to a worker."""


@frozen
class Codec:
    """How a job's result is kept. Never by pickle: the cache is not trusted to hold code."""

    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]
    worth_keeping: Callable[[Any], bool] = lambda result: True


def records_of(hint: Any) -> Codec:
    return Codec(
        lambda value: msgspec.msgpack.encode(value, enc_hook=lambda scalar: scalar.item()),
        lambda content: msgspec.msgpack.decode(content, type=hint),
    )


class Executor(Protocol):
    """Runs jobs elsewhere, such as on a cluster."""

    def run(
        self, work: Callable[[Any], Any], jobs: Mapping[int, Any], done: Callable[[int, Any], None]
    ) -> None: ...

    def share(self, value: Any, recipe: Callable[[], Callable[[], Any]] | None = None) -> str: ...


class Jobs:
    """How work is cut into jobs never depends on the workers, so neither do the results."""

    def __init__(self) -> None:
        self.cluster: Executor | None = None
        self._parts: Path | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Jobs, ()  # on a worker, a job's own jobs just run

    @contextmanager
    def keeping_parts_in(self, folder: Path) -> Iterator[None]:
        self._parts = folder
        try:
            yield
        finally:
            self._parts = None

    def run(
        self,
        work: Callable[[_Job], _Result],
        jobs: Sequence[_Job],
        done: Callable[[_Job, _Result], object],
        placement: Placement = "anywhere",
        kept_as: tuple[str, Codec] | None = None,
    ) -> list[_Result]:
        """Each job's result, in order. `kept_as` has a name for these jobs that is unique in their stage."""
        parts = _Parts(self._parts, *kept_as) if self._parts and kept_as and len(jobs) > 1 else None
        results: dict[int, _Result] = parts.read(len(jobs)) if parts else {}
        for at, result in results.items():
            done(jobs[at], result)

        def finish(at: int, result: _Result) -> None:
            results[at] = result
            if parts:
                parts.write(at, result)
            done(jobs[at], result)

        left = {at: job for at, job in enumerate(jobs) if at not in results}
        if self.cluster and left and placement != "here":
            self.cluster.run(work, left, finish)
        elif placement == "threads":
            from cfxkit.base.threads import spread

            spread(lambda at: finish(at, work(left[at])), left)
        else:
            for at, job in left.items():
                finish(at, work(job))
        return [results[at] for at in range(len(jobs))]


@frozen
class _Parts:
    """Each file starts with its own hash, so one that was cut short or damaged is done again."""

    folder: Path
    name: str
    codec: Codec

    def read(self, count: int) -> dict[int, Any]:
        found = {}
        for at in range(count):
            with suppress(FileNotFoundError):
                content = (self.folder / f"{self.name}-{at}").read_bytes()
                if hashlib.sha256(body := content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
                    found[at] = self.codec.decode(body)
        return found

    def write(self, at: int, result: Any) -> None:
        if self.codec.worth_keeping(result):
            body = self.codec.encode(result)
            self.folder.mkdir(exist_ok=True)
            (self.folder / f"{self.name}-{at}").write_bytes(hashlib.sha256(body).digest() + body)
