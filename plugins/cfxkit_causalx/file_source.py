"""Reasons that were written beforehand."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import field, frozen

from cfxkit import Context, Dataset, Given, InputError, ReasonSource, read_text
from cfxkit_causalx.bullets import list_entries

_NAMES = {"userid": "user", "itemid": "item", "reason": "reasons"}
# An array's punctuation, comments and a Markdown fence.
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]+|(?:#|//|```)[^\r\n]*)*+")
_EXPECTED = '{"user": "7", "item": "42", "reasons": ["...", "..."]}'


@frozen(kw_only=True, slots=False)
class FileSource(ReasonSource):
    """JSON lines of {user, item, reasons}, or the CausalX authors' {union_id, reasons}."""

    path: Path = field(metadata={"doc": "The file."})

    def read(self, context: Context) -> Iterator[Given]:
        data, text, known, example = context.data, read_text(self.path), False, None
        decoder = json.JSONDecoder(parse_int=str, parse_float=lambda digits: digits.removesuffix(".0"))
        # Records are read wherever they start, so a JSON array or indented objects will do as well.
        at = _skip(text, 0)
        while at < len(text):
            try:
                record, end = decoder.raw_decode(text, at)
                ids, sentences = _parse(record, data)
            except (ValueError, RecursionError) as error:
                line = text.count("\n", 0, at) + 1
                cause = error.msg if isinstance(error, json.JSONDecodeError) else error
                raise InputError(f"{self.path}, line {line}: {cause}. Expected {_EXPECTED}.") from None
            example, at = example or ids, _skip(text, end)
            if ids[0] in data.user_index and ids[1] in data.item_index:
                known = True
                yield Given(data.user_index[ids[0]], data.item_index[ids[1]], sentences)
        if not known:
            raise InputError(
                f"{self.path}: no line names a user and an item of the data. It has {example}, "
                f"and the data has IDs such as {data.user_ids[0], data.item_ids[0]}."
            )


def _skip(text: str, at: int) -> int:
    gap = _BETWEEN_RECORDS.match(text, at)
    return gap.end() if gap else at


def _parse(record: Any, data: Dataset) -> tuple[tuple[str, str], list[str]]:
    if not isinstance(record, dict):
        raise ValueError("this is not an object")
    plain = {re.sub(r"[\W_]", "", name.casefold()): value for name, value in record.items()}
    fields = {_NAMES.get(name, name): value for name, value in plain.items()}
    reasons = fields.get("reasons", 0) or []
    if (
        "reasons" not in fields
        or not isinstance(reasons, str | list)
        or not all(isinstance(part, str) for part in reasons)
    ):
        raise ValueError("reasons must be a text or a list of texts")
    sentences = list_entries(reasons) if isinstance(reasons, str) else reasons
    user, item, union = (fields.get(name) for name in ("user", "item", "unionid"))
    if isinstance(user, str) and isinstance(item, str):
        return (user.strip(), item.strip()), sentences
    if not isinstance(union, str):
        raise ValueError("the user or the item is missing")
    return _split(union.strip(), data), sentences


def _split(union: str, data: Dataset) -> tuple[str, str]:
    """IDs may hold the joining sign themselves, so the data says where it is."""
    cuts = [(union[: sign.start()], union[sign.end() :]) for sign in re.finditer("[;-]", union)]
    known = [(user, item) for user, item in cuts if user in data.user_index and item in data.item_index]
    if not cuts or len(known) > 1:
        raise ValueError(f"cannot tell the user from the item in the union_id {union!r:.80}")
    return (known or cuts)[0]
