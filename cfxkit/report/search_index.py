"""The explanations for the report's search: packed, and within a size that a browser opens at once."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from attrs import frozen

from cfxkit.data.dataset import Dataset
from cfxkit.report.citations import Citation, citations
from cfxkit.report.summary import filter_lines, outcome_of
from cfxkit.results.records import Explanation, ReasonExplanation, Run

_MOST_TEXT_BYTES = 40_000_000
_MOST_PACKED_BYTES = 6_000_000


@frozen
class SearchIndex:
    packed: str
    """Base64 of gzipped JSON with two lists.

    `cited` has each item and reason once, as {shown, words}. `users` has [ID, cohort, explanations], where an
    explanation is [method, outcome, text, notes, [[heading, positions in `cited`], ...]].
    """
    users: int


def search_index(run: Run, data: Dataset) -> SearchIndex:
    """Of a run that is too large, an even sample of the users."""
    by_user: dict[str, list[Explanation | ReasonExplanation]] = defaultdict(list)
    for row in run.explanations:
        by_user[row.user].append(row)
    users = list(by_user.values())
    step = 1 + sum(len(row.text) for row in run.explanations) // _MOST_TEXT_BYTES
    while True:
        sample = users[::step]
        packed = gzip.compress(_as_json(sample, data), compresslevel=4, mtime=0)
        if len(packed) <= _MOST_PACKED_BYTES or step >= len(users):
            return SearchIndex(base64.b64encode(packed).decode(), len(sample))
        step = max(step + 1, step * len(packed) // _MOST_PACKED_BYTES)


def _as_json(users: Sequence[Sequence[Explanation | ReasonExplanation]], data: Dataset) -> bytes:
    positions: dict[Citation, int] = {}
    entries = []
    for rows in users:
        explanations = []
        for row in rows:
            groups = [
                [heading, [positions.setdefault(citation, len(positions)) for citation in cited]]
                for heading, cited in citations(row, data).items()
            ]
            explanations.append([row.method, outcome_of(row), row.text, filter_lines(row, data), groups])
        entries.append([rows[0].user, rows[0].cohort, explanations])
    return msgspec.json.encode({"cited": list(positions), "users": entries})
