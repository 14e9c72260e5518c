"""Users' text files."""

import bz2
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cfxkit.errors import InputError

_MOST_BYTES = 2 << 30
_BYTES_AT_ONCE = 1 << 24
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# An array's punctuation, comments and a Markdown fence.
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]+|(?:#|//|```)[^\r\n]*)*+")


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a Unicode or Western European file, or of one in `encoding`. It may be compressed."""
    from bs4.dammit import UnicodeDammit

    likely = ["utf-8", *([encoding] if encoding else []), "windows-1252", "latin-1"]
    text = UnicodeDammit(_read_bytes(path), user_encodings=likely).unicode_markup or ""
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Unpack it, or export it as text.")
    return text


def json_records(text: str, where: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of JSON lines or of an array, with its line. Numbers stay text, as they may be IDs."""
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=lambda digits: digits.removesuffix(".0"), parse_constant=str
    )
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        try:
            record, end = decoder.raw_decode(text, gap.end())
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(
                f"{where}, line {line}: not valid JSON ({getattr(error, 'msg', 'too deep')})."
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"{where}, line {line}: expected a JSON object.")
        yield line, record


def _read_bytes(path: Path) -> bytes:
    chunks: list[bytes] = []
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while path.stat().st_size <= _MOST_BYTES >= len(chunks) * _BYTES_AT_ONCE:
                if not (chunk := file.read(_BYTES_AT_ONCE)):
                    return b"".join(chunks)
                chunks.append(chunk)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    raise InputError(
        f"{path} is over {_MOST_BYTES >> 30} GB, the limit for a text file. Convert it to Parquet."
    )
