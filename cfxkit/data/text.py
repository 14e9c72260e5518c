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

from cfxkit.base.errors import InputError

_MOST_BYTES = 2 << 30
_BYTES_AT_ONCE = 1 << 24
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WESTERN = ["windows-1252", "latin-1"]
# No Western text has these: "Ã©" for "é", "â€™" for an apostrophe, or four accented letters in a row.
_GARBLED = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|\xe2\x80[\x80-\xbf]|(?:[\xc0-\xff][\x80-\xbf]{0,3}){4}")
# An array's punctuation, comments and a Markdown fence.
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]+|(?:#|//|```)[^\r\n]*)*+")


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file in `encoding`, or of a Unicode or Western European one. It may be compressed."""
    content = _read_bytes(path)
    if not content:
        raise InputError(f"{path} is empty.")
    text = _decode_as(content, encoding, path) if encoding else _decode(content, path)
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    if "\0" in text:
        raise InputError(
            f"{path} is not a text file. Unpack it, export it as text, or name its encoding in data.encoding."
        )
    return text


def json_records(text: str, where: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of JSON lines or of an array, with its line. Numbers stay text, as they may be IDs."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=_float_text, parse_constant=str)
    line = 1
    start = end = 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            record, end = decoder.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep")
            raise InputError(f"{where}, line {line}: not valid JSON ({cause}).") from None
        if not isinstance(record, dict):
            raise InputError(f"{where}, line {line}: expected a JSON object.")
        yield line, record


def _float_text(digits: str) -> str:
    # Above 15 digits the ".0" stays, as the sign that a float may have rounded the number.
    return digits.removesuffix(".0") if len(digits) <= 17 else digits


def _decode_as(content: bytes, encoding: str, path: Path) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{path}, line {line}: the byte 0x{content[error.start]:02X} is not valid {encoding}. "
            "Correct it, save the file as UTF-8, or name the right encoding in data.encoding."
        ) from None


def _decode(content: bytes, path: Path) -> str:
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=["utf-8", *_WESTERN])
    if decoded.original_encoding in _WESTERN and _GARBLED.search(content):
        _decode_as(content, "UTF-8", path)  # raises, and names the first stray byte
    return decoded.unicode_markup or ""


def _read_bytes(path: Path) -> bytes:
    opener = _OPENERS.get(path.suffix.lower(), open)
    chunks: list[bytes] = []
    try:
        with opener(path, "rb") as file:
            while chunk := file.read(_BYTES_AT_ONCE):
                chunks.append(chunk)
                if max(path.stat().st_size, len(chunks) * _BYTES_AT_ONCE) > _MOST_BYTES:
                    raise InputError(
                        f"{path} is over {_MOST_BYTES >> 30} GB, the limit for a text file. "
                        "Convert it to Parquet."
                    )
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    return b"".join(chunks)
