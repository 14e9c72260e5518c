"""The explanations for the report's search: packed, and within a size that a browser opens at once."""

import base64
import gzip
import re
from collections.abc import Sequence

import msgspec
from attrs import frozen

from cfxkit.data.dataset import Dataset
from cfxkit.report.citations import citations
from cfxkit.report.summary import explanations_by_user, filter_lines, outcome_of, under_headings
from cfxkit.results.claims import items_explained
from cfxkit.results.records import Explanation, ReasonExplanation, Run

_MOST_EXPLANATIONS = 250_000
_MOST_JSON_BYTES = 40_000_000
_MOST_PACKED_BYTES = 6_000_000
# Sentences are cut at the names of items, as those and the words between them recur.
_NAME = re.compile(r"(“[^“”]*”|item \w+)")


@frozen
class SearchIndex:
    packed: str
    """Base64 of gzipped JSON. `phrases` has each piece of text once, and all numbers are positions in it.

    `cited` has [phrase, words to search in] for each item and reason. `users` has [ID, cohort, explanations],
    where an explanation is [heading, method, outcome, [parts of its text], [notes], groups], and each of the
    groups is [its heading, [what it cites]].
    """
    users: int


def search_index(run: Run, data: Dataset) -> SearchIndex:
    """Of a run that is too large, an even sample of the users."""
    users = list(explanations_by_user(run).values())
    step = 1 + len(run.explanations) // _MOST_EXPLANATIONS
    while True:
        sample = users[::step]
        unpacked = _as_json(sample, items_explained(run), data)
        packed = gzip.compress(unpacked, compresslevel=4, mtime=0)
        excess = max(len(packed) / _MOST_PACKED_BYTES, len(unpacked) / _MOST_JSON_BYTES)
        if excess <= 1 or step >= len(users):
            return SearchIndex(base64.b64encode(packed).decode(), len(sample))
        step = max(step + 1, int(step * excess))


def _as_json(users: Sequence[Sequence[Explanation | ReasonExplanation]], top: int, data: Dataset) -> bytes:
    phrases: dict[str, int] = {}
    words: dict[int, str] = {}

    def position(phrase: str) -> int:
        return phrases.setdefault(phrase, len(phrases))

    def entry(heading: str, row: Explanation | ReasonExplanation) -> list[object]:
        groups = []
        for name, cited in citations(row, data).items():
            positions = [position(citation.shown) for citation in cited]
            words.update(zip(positions, [citation.words for citation in cited], strict=True))
            groups.append([position(name), positions])
        parts = [position(part) for part in _NAME.split(row.text) if part]
        notes = [position(line) for line in filter_lines(row, data)]
        return [position(heading), position(row.method), position(outcome_of(row)), parts, notes, groups]

    entries = []
    for rows in users:
        listed = [entry(heading, row) for heading, group in under_headings(rows, top, data) for row in group]
        entries.append([rows[0].user, rows[0].cohort, listed])
    return msgspec.json.encode({"phrases": list(phrases), "cited": list(words.items()), "users": entries})
