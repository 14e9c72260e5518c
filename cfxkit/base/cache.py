"""The cache's folder, and entries in it that are whole or else count as absent."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from attrs import frozen

from cfxkit.base.errors import InputError, is_full_disk
from cfxkit.base.hashing import fingerprint

STAGES = "stages"
DOWNLOADS = "downloads"
_CHECKSUM = "checksum"


def cache_folder() -> Path:
    """`CFXKIT_CACHE`, or the platform's user cache."""
    return Path(os.environ.get("CFXKIT_CACHE") or platformdirs.user_cache_dir("cfxkit")).expanduser()


@contextmanager
def claim(path: Path, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Keeps every other thread and run from the same work. The system frees a killed run's claims."""
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    except OSError as error:
        if is_full_disk(error):
            raise
        raise InputError(
            f"Cannot write to the cache {path.parent}: {error.strerror}. Set CFXKIT_CACHE elsewhere."
        ) from None
    try:
        yield
    finally:
        # Whoever waits for the old file, or makes a new one, now finds the work done or takes it over.
        with suppress(OSError):
            path.unlink()
        lock.release()


@frozen
class Entry:
    """A finished stage's files, and beside them the finished parts of an unfinished one."""

    folder: Path

    @property
    def parts(self) -> Path:
        return self.folder.with_suffix(".parts")

    @property
    def lock(self) -> Path:
        return self.folder.with_suffix(".lock")

    def is_intact(self) -> bool:
        try:
            return (self.folder / _CHECKSUM).read_bytes() == self._checksum().encode()
        except (OSError, InputError):
            return False

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """For the holder of the claim. The checksum comes last, so an entry that was cut short has none."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        try:
            yield self.folder
            (self.folder / _CHECKSUM).write_text(self._checksum())
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        shutil.rmtree(self.parts, ignore_errors=True)

    def _checksum(self) -> str:
        files = [file for file in self.folder.rglob("*") if file.is_file() and file.name != _CHECKSUM]
        return fingerprint({file.relative_to(self.folder).as_posix(): file for file in files})
