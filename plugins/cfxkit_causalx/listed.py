"""Reads the ranking that an LLM wrote."""

import json
import re
from contextlib import suppress
from typing import Any

from cfxkit import Ranking, Slate

_FLAT_OBJECT = re.compile(r"\{[^{}]*\}")
_BARE_LIST = re.compile(r"\[?\s*(\d{1,4}(?:\s*,\s*\d{1,4})+)\s*\]?\.?")


def read_ranking(text: str, slate: Slate, n_reasons: int) -> Ranking:
    """From the last JSON object that has a ranking, or from an answer that is only a list of numbers.

    Repeats are skipped and forgotten candidates follow in their random order. A number that is no
    candidate's makes the answer unusable.
    """
    answer = _last_object(text)
    bare = _BARE_LIST.fullmatch(text.strip())
    if answer is None and bare:
        answer = {"ranking": bare[1].split(",")}
    if answer is None:
        return Ranking()
    size = len(slate.candidates)
    numbers = [_number(value) for value in answer["ranking"]]
    if not numbers or not all(1 <= number <= size for number in numbers):
        return Ranking()
    claimed = answer["reasons"] if isinstance(answer.get("reasons"), list) else []
    support = dict(reversed(list(zip(numbers, map(_number, claimed), strict=False))))
    order = list(dict.fromkeys([*numbers, *range(1, size + 1)]))
    return Ranking(
        tuple(int(slate.candidates[number - 1]) for number in order),
        tuple(support[number] - 1 if 1 <= support.get(number, 0) <= n_reasons else None for number in order),
    )


def _last_object(text: str) -> dict[str, Any] | None:
    for candidate in reversed(_FLAT_OBJECT.findall(text)):
        with suppress(ValueError, RecursionError):
            found: dict[str, Any] = json.loads(candidate)
            if isinstance(found.get("ranking"), list):
                return found
    return None


def _number(value: Any) -> int:
    """0 for anything but a small whole number."""
    return int(value) if re.fullmatch(r"\s*[0-9]{1,4}\s*", str(value)) else 0
