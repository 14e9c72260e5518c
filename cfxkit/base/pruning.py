"""What the cache holds, and how to make it smaller while runs go on."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import frozen

from cfxkit.base.cache import DOWNLOADS, STAGES, Entry, cache_folder
from cfxkit.base.errors import InputError
from cfxkit.base.store import ANSWERS, EMBEDDINGS, Store

_SECONDS_A_DAY = 86_400
_KEY_LENGTH = 32


@frozen
class CachePart:
    name: str
    entries: int
    bytes: int


@contextmanager
def _reporting_failure(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot {action} the cache {cache_folder()}: {error.strerror}. "
            "Check its permissions, or set CFXKIT_CACHE to the cache that you mean."
        ) from None


@_reporting_failure("read")
def cache_contents() -> list[CachePart]:
    """The cache's stages by name, then its downloads, embeddings and LLM answers."""
    sizes: dict[str, list[int]] = defaultdict(list)
    for entry in _entries():
        sizes[f"stage {entry.folder.name.rpartition('-')[0]}"].append(_size(entry.folder, entry.parts))
    parts = [CachePart(name, len(stage), sum(stage)) for name, stage in sorted(sizes.items())]
    if archives := list((cache_folder() / DOWNLOADS).glob("*.zip")):
        parts.append(CachePart(DOWNLOADS, len(archives), _size(cache_folder() / DOWNLOADS)))
    stores = {"embeddings": Store(EMBEDDINGS), "LLM answers": Store(ANSWERS)}
    for name, store in stores.items():
        if store.path.exists():
            parts.append(CachePart(name, store.count(), _size(store.path)))
    return parts


@_reporting_failure("prune")
def prune_cache(
    *,
    older_than: float | None = None,
    keep_gb: float | None = None,
    embeddings: bool = False,
    answers: bool = False,
) -> int:
    """Delete cached stages, except those that a run is working on, and return the bytes freed.

    Args:
        older_than: only stages that were last used more than this many days ago.
        keep_gb: only as many, least recently used first, as it takes to bring the stages down to this size.
        embeddings: also delete all embeddings.
        answers: also delete all LLM answers, which may have been paid for.
    """
    if not all(limit is None or limit >= 0 for limit in (older_than, keep_gb)):
        raise InputError("--older-than and --keep-gb must be 0 or more.")
    entries = sorted(_entries(), key=_last_use)
    sizes = [_size(entry.folder, entry.parts) for entry in entries]
    excess = sum(sizes) - (keep_gb or 0) * 1e9
    cutoff = time.time() - (older_than or 0) * _SECONDS_A_DAY
    freed = 0
    for entry, size in zip(entries, sizes, strict=True):
        over_limit = keep_gb is None or freed < excess
        if over_limit and _last_use(entry) <= cutoff and _delete(entry):
            freed += size
    for store, wanted in ((Store(EMBEDDINGS), embeddings), (Store(ANSWERS), answers)):
        if wanted and store.path.exists():
            before = _size(store.path)
            store.clear()
            freed += before - _size(store.path)
    return freed


def _entries() -> list[Entry]:
    """Only what has the form of a stage's name, as the folder may be shared with other files."""
    found = (cache_folder() / STAGES).glob("*-" + "[0-9a-f]" * _KEY_LENGTH + "*")
    folders = {path.with_suffix("") for path in found if path.suffix in ("", ".parts", ".lock")}
    return [Entry(folder) for folder in folders]


def _delete(entry: Entry) -> bool:
    from filelock import FileLock, Timeout

    with suppress(Timeout), FileLock(entry.lock, blocking=False):
        for folder in (entry.folder, entry.parts):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
        with suppress(OSError):
            entry.lock.unlink()
        return True
    return False


def _last_use(entry: Entry) -> float:
    for folder in (entry.parts, entry.folder):
        with suppress(OSError):
            return folder.stat().st_mtime
    return 0


def _size(*paths: Path) -> int:
    total = 0
    for path in paths:
        for file in (path, *path.rglob("*")):
            with suppress(OSError):  # a run may just have deleted it
                if file.is_file():
                    total += file.stat().st_size
    return total
