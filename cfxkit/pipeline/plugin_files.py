"""Components in a Python file that is not installed, named as `file.py:Class`."""

import hashlib
import importlib
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from cfxkit.base.errors import suggest
from cfxkit.pipeline.import_times import changed_since_import, imported_before_cfxkit, note_import
from cfxkit.pipeline.sources import Sources, locations

_plugin_folders: list[str] = []
"""What was added to `sys.path`. It stays there, for imports inside methods."""


def split_reference(name: str) -> tuple[str, str] | None:
    """The file and the class, which is empty if there is none; None for a registered component's name."""
    file, _, cls = name.rpartition(":")
    if name.endswith(".py"):
        return name, ""
    return (file, cls) if file.endswith(".py") else None


def load_file(path: Path) -> ModuleType:
    """Runs the file, and again once it or a module that it imports has changed. Raises LookupError."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise LookupError(f"cannot read {path}: {error.strerror}.") from None
    _prefer_neighbours(path.parent)
    name = f"_cfxkit_file_{hashlib.sha256(source).hexdigest()[:16]}"
    module = ModuleType(name)
    module.__file__ = str(path)
    was_run = name in sys.modules and sys.modules[name].__file__ == str(path)
    if not was_run:  # its imports are found through its entry
        sys.modules[name] = module
        note_import(name)
    edited = _unload_if_edited(Sources.of(name), path.parent)
    if was_run and not edited:
        return sys.modules[name]
    sys.modules[name] = module
    note_import(name)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise LookupError(f"{path} failed to load{_line(error, path)}: {error!r}") from None
    return module


def _prefer_neighbours(folder: Path) -> None:
    """Makes the folder's modules importable: after the libraries, but before other plugin files' modules."""
    importlib.invalidate_caches()
    if str(folder) in sys.path and str(folder) not in _plugin_folders:
        return
    others = [other for other in _plugin_folders if other != str(folder)]
    rest = [entry for entry in sys.path if entry not in _plugin_folders]
    _plugin_folders[:] = [str(folder), *others]
    sys.path[:] = [*rest, *_plugin_folders]
    for neighbour in [*folder.glob("*.py"), *folder.glob("*/")]:
        if any(str(place.parent) in others for place in _loaded_from(neighbour.stem)):
            _unload(neighbour.stem)


def _loaded_from(package: str) -> list[Path]:
    return locations(package) if package in sys.modules else []


def _unload_if_edited(sources: Sources, folder: Path) -> bool:
    """After any edit, all of the file's neighbours are imported anew, as each may hold another's values."""
    modules = sources.loaded_modules
    if not changed_since_import(sources.every_file, modules):
        return False
    for package in sources.files:
        is_neighbour = any(place.parent == folder for place in _loaded_from(package))
        if is_neighbour and not imported_before_cfxkit([package]):
            _unload(package)
    return True


def _unload(package: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        module = sys.modules.pop(name)
        # Python takes bytecode for current after an edit in the same second that keeps the file's size.
        if bytecode := getattr(module, "__cached__", None):
            with suppress(OSError):
                Path(bytecode).unlink()


def class_in(module: ModuleType, name: str) -> type:
    """Raises LookupError."""
    cls = getattr(module, name, None)
    if isinstance(cls, type):
        return cls
    defined = [
        key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
    ]
    wrong = f"has no class {name!r}" if name else "must be followed by a colon and a class"
    raise LookupError(f"{module.__file__} {wrong}. {suggest(name, defined)}")


def _line(error: BaseException, path: Path) -> str:
    import traceback

    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    return f" at line {lines[-1]}" if lines else ""
