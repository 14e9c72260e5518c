"""The explanations for the report's search: packed, and within a size that a browser opens at once."""

import base64
import gzip
from collections import defaultdict
from typing import Any

import msgspec
from attrs import frozen

from cfxkit.data.dataset import Dataset
from cfxkit.report.summary import filter_lines, outcome_of
from cfxkit.results import Run

_MOST_TEXT_BYTES, _MOST_PACKED_BYTES = 40_000_000, 6_000_000


@frozen
class SearchIndex:
    packed: str
    """Base64 of gzipped JSON: for each user [ID, cohort, [[method, outcome, text, notes], ...]]."""
    users: int


def search_index(run: Run, data: Dataset) -> SearchIndex:
    """Of a run that is too large, an even sample of the users."""
    by_user: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for row in run.explanations:
        by_user[row.user, row.cohort].append([row.method, outcome_of(row), row.text, filter_lines(row, data)])
    users = [msgspec.json.encode([*who, rows]) for who, rows in by_user.items()]
    step = 1 + sum(map(len, users)) // _MOST_TEXT_BYTES
    while True:
        packed = gzip.compress(b"[" + b",".join(users[::step]) + b"]", compresslevel=4, mtime=0)
        if len(packed) <= _MOST_PACKED_BYTES or step >= len(users):
            return SearchIndex(base64.b64encode(packed).decode(), len(users[::step]))
        step = max(step + 1, step * len(packed) // _MOST_PACKED_BYTES)
