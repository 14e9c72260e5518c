"""When each module was imported, which tells whether the code in memory is still that on disk."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

_STARTED = time.time()
# A module that is still being imported is the one that imports cfxkit, so it was read just now.
_times: dict[str, float | None] = {
    name: None
    for name, module in list(sys.modules.items())
    if not getattr(getattr(module, "__spec__", None), "_initializing", False)
}


class _ImportWatcher:
    """A finder that finds nothing. A reload is not noted, as other modules keep what they imported before."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name not in sys.modules:
            note_import(name)


sys.meta_path.insert(0, _ImportWatcher)


def note_import(name: str) -> None:
    _times[name] = time.time()


def imported_before_cfxkit(modules: Iterable[str]) -> list[str]:
    return [name for name in modules if _times.get(name, _STARTED) is None]


def changed_since_import(files: Iterable[Path], modules: Iterable[str]) -> list[Path]:
    """Those of the files that changed after the first of the modules was imported."""
    earliest = min((_times.get(name) or _STARTED for name in modules), default=time.time())
    return [file for file in files if _last_change(file) > earliest]


def _last_change(file: Path) -> float:
    status = file.stat()
    return max(status.st_mtime, status.st_ctime)  # a file that was moved into place keeps its mtime
