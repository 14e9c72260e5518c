"""Reasons that were written beforehand."""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from attrs import field, frozen

from cfxkit import Context, Dataset, Given, InputError, ReasonSource, json_records, read_text
from cfxkit_causalx.bullets import list_entries

_NAMES = {"userid": "user", "itemid": "item", "reason": "reasons"}
_EXPECTED = '{"user": "7", "item": "42", "reasons": ["...", "..."]}'


@frozen(kw_only=True, slots=False)
class FileSource(ReasonSource):
    """JSON lines of {user, item, reasons}, or the CausalX authors' {union_id, reasons}."""

    path: Path = field(metadata={"doc": "The file."})

    def read(self, context: Context) -> Iterator[Given]:
        data = context.data
        known = False
        example = None
        for line, record in json_records(read_text(self.path), str(self.path)):
            try:
                ids, sentences = _parse(record, data)
            except ValueError as error:
                raise InputError(f"{self.path}, line {line}: {error}. Expected {_EXPECTED}.") from None
            example = example or ids
            if ids[0] in data.user_index and ids[1] in data.item_index:
                known = True
                yield Given(data.user_index[ids[0]], data.item_index[ids[1]], sentences)
        if not known:
            raise InputError(
                f"{self.path}: no line names a user and an item of the data. It has {example}, "
                f"and the data has IDs such as {data.user_ids[0], data.item_ids[0]}."
            )


def _parse(record: dict[str, Any], data: Dataset) -> tuple[tuple[str, str], list[str]]:
    plain = {re.sub(r"[\W_]", "", name.casefold()): value for name, value in record.items()}
    fields = {_NAMES.get(name, name): value for name, value in plain.items()}
    reasons = fields.get("reasons") or []
    is_text = isinstance(reasons, str | list) and all(isinstance(part, str) for part in reasons)
    if "reasons" not in fields or not is_text:
        raise ValueError("reasons must be a text or a list of texts")
    sentences = list_entries(reasons) if isinstance(reasons, str) else reasons
    user, item, union = (fields.get(name) for name in ("user", "item", "unionid"))
    if isinstance(user, str) and isinstance(item, str):
        return (_as_in(data.user_index, user), _as_in(data.item_index, item)), sentences
    if not isinstance(union, str):
        raise ValueError("the user or the item is missing")
    return _split(union.strip(), data), sentences


def _as_in(known: Container[str], written: str) -> str:
    """The data's spelling of an ID, of which either side may have made 7 into 7.0."""
    written = written.strip()
    spellings = (written, written.removesuffix(".0"), f"{written}.0")
    return next((spelling for spelling in spellings if spelling in known), written)


def _split(union: str, data: Dataset) -> tuple[str, str]:
    """IDs may hold the joining sign themselves, so the data says where it is."""
    cuts = [(union[: sign.start()], union[sign.end() :]) for sign in re.finditer("[;-]", union)]
    known = [(user, item) for user, item in cuts if user in data.user_index and item in data.item_index]
    if not cuts or len(known) > 1:
        raise ValueError(f"cannot tell the user from the item in the union_id {union!r:.80}")
    return (known or cuts)[0]
