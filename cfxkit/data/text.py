"""Users' text files."""

from pathlib import Path

from cfxkit.errors import InputError

_MOST_BYTES = 2 << 30


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a Unicode or Western European file, or of one in `encoding`."""
    from bs4.dammit import UnicodeDammit

    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES >> 30} GB, the limit for a data file.")
    likely = ["utf-8", *([encoding] if encoding else []), "windows-1252", "latin-1"]
    text = UnicodeDammit(path.read_bytes(), user_encodings=likely).unicode_markup or ""
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Unpack it, or export it as text.")
    return text
