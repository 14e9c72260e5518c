"""Components in a Python file that is not installed, named as `file.py:Class`."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType

from cfxkit.errors import suggest


def split_reference(name: str) -> tuple[str, str] | None:
    """The file and the class, which is empty if there is none; None for a registered component's name."""
    file, _, cls = name.rpartition(":")
    return (name, "") if name.endswith(".py") else (file, cls) if file.endswith(".py") else None


def load_file(path: Path) -> ModuleType:
    """Runs the file, once for each content. It may import its neighbours. Raises LookupError."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise LookupError(f"cannot read {path}: {error.strerror}.") from None
    name = f"_cfxkit_file_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules or sys.modules[name].__file__ != str(path):
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        sys.path.append(str(path.parent))
        try:
            exec(compile(source, path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise LookupError(f"{path} failed to load{_line(error, path)}: {error!r}") from None
        finally:
            sys.path.remove(str(path.parent))
    return sys.modules[name]


def class_in(module: ModuleType, name: str) -> type:
    """Raises LookupError."""
    if isinstance(cls := getattr(module, name, None), type):
        return cls
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    wrong = f"has no class {name!r}" if name else "must be followed by a colon and a class"
    raise LookupError(f"{module.__file__} {wrong}. {suggest(name, own)}")


def _line(error: BaseException, path: Path) -> str:
    import traceback

    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    return f" at line {lines[-1]}" if lines else ""
