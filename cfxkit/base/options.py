"""How components declare their options."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NewType, Protocol

import attrs

MethodName = NewType("MethodName", str)
"""An option's type when it names another method of the run, which then runs first."""

EmbedderName = NewType("EmbedderName", str)
"""An option's type when it names a sentence-transformers model, on Hugging Face or by its folder."""

Folder = NewType("Folder", Path)
"""An option's type when it takes a folder. The files directly in it count as its content."""


class Frame(Protocol):
    """An option's type when it takes a pandas DataFrame; it spares the import of pandas."""

    def to_records(self) -> Any: ...


REQUIRED: Any = attrs.NOTHING
"""In place of a default, for an option that must be given: `option(cfxkit.REQUIRED, "The file.")`."""


def option(default: Any, doc: str, *checks: Callable[[Any, Any, Any], None]) -> Any:
    """Declares one option of a component, as an attrs field with a description.

    Args:
        default: its value when none is given, or `cfxkit.REQUIRED` if one must be given. A required
            option is keyword-only in Python, so it may follow options that have defaults.
        doc: one sentence, which `cfxkit plugins` and the pipeline's JSON Schema show.
        checks: attrs validators, such as `validators.ge(1)`. None passes them.
    """
    return attrs.field(
        default=default,
        kw_only=default is REQUIRED,
        validator=attrs.validators.optional(list(checks)),
        metadata={"doc": doc, "checks": checks},
    )


def is_frame(value: object) -> bool:
    return any(cls.__name__ == "DataFrame" and "pandas" in cls.__module__ for cls in type(value).__mro__)


def resolve_model_name(name: str, folder: Path) -> str:
    """A folder's absolute path, starting at `folder`; or else a Hugging Face name. Raises ValueError."""
    path = folder / Path(name).expanduser()
    if name and path.is_dir():
        return str(path.resolve())
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise ValueError(f"{name!r} is neither a folder nor a Hugging Face name, such as owner/model.")
    return name
