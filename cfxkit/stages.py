"""Times a run's stages, and keeps their results in a cache keyed by content."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs
from attrs import define

from cfxkit.errors import InputError
from cfxkit.fingerprints import code_fingerprint, fingerprint
from cfxkit.progress import Progress

_T = TypeVar("_T")

_CHECKSUM = "checksum"


@define
class Stage:
    name: str
    method: str | None
    seconds: float = 0
    cached: bool = False


def cache_folder() -> Path:
    return Path(os.environ.get("CFXKIT_CACHE") or platformdirs.user_cache_dir("cfxkit")).expanduser()


class Stages:
    def __init__(self, progress: Progress) -> None:
        self.log: list[Stage] = []
        self._progress, self._folder = progress, cache_folder() / "stages"

    @contextmanager
    def timed(self, name: str, method: str | None = None) -> Iterator[Stage]:
        stage, start, title = Stage(name, method), time.perf_counter(), f"{name} {method or ''}".strip()
        with self._progress.task(title):
            yield stage
        stage.seconds = round(time.perf_counter() - start, 4)
        self.log.append(stage)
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
        entry = self._folder / f"{name}-{fingerprint(key, code_fingerprint(__name__))[:32]}"
        with self.timed(name, method) as stage:
            stage.cached = _intact(entry)
            if stage.cached:
                return load(entry)
            with self._draft() as draft:
                result = compute()
                if worth_keeping(result):
                    save(result, draft)
                    (draft / _CHECKSUM).write_text(_checksum(draft))
                    _publish(draft, entry)
            return result

    def value(self, name: str, key: str, compute: Callable[[], _T], hint: Any, **options: Any) -> _T:
        """As `files`, for a result of type `hint` that JSON can hold."""

        def save(result: _T, folder: Path) -> None:
            (folder / "result.json").write_bytes(
                msgspec.json.encode(result, enc_hook=lambda scalar: scalar.item())
            )

        def load(folder: Path) -> Any:
            return msgspec.json.decode((folder / "result.json").read_bytes(), type=hint)

        return self.files(name, key, compute, save, load, **options)

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(prefix="draft-", dir=self._folder))
        except OSError as error:
            raise InputError(
                f"Cannot write to the cache {self._folder}: {error.strerror}. Set CFXKIT_CACHE elsewhere."
            ) from None
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _checksum(entry: Path) -> str:
    files = [file for file in entry.rglob("*") if file.is_file() and file.name != _CHECKSUM]
    return fingerprint({file.relative_to(entry).as_posix(): file for file in files})


def _intact(entry: Path) -> bool:
    try:
        return (entry / _CHECKSUM).read_bytes() == _checksum(entry).encode()
    except (OSError, InputError):
        return False


def _publish(draft: Path, entry: Path) -> None:
    if not _intact(entry):
        shutil.rmtree(entry, ignore_errors=True)
        with suppress(OSError):  # another run may have just published the same result
            draft.rename(entry)
