"""The shape of `manifest.json`, which says how a run was made and what its folder holds."""

from typing import Any, NotRequired, TypedDict


class LLMUsage(TypedDict):
    calls: int
    failed: int
    cached: int
    prompt_tokens: int
    answer_tokens: int
    dollars: float | None


class PoolEntry(TypedDict):
    file: str
    interactions: int
    failures: int
    mentions: int
    sentences: int
    reasons: int
    noise_mentions: int


class CaveatEntry(TypedDict):
    method: str
    cohort: str
    metric: str
    text: str


class StageEntry(TypedDict):
    name: str
    method: str | None
    seconds: float
    cached: bool


class Checksum(TypedDict):
    bytes: int
    sha256: str


class UserProbe(TypedDict):
    """A sample of scores: a row for the user's history, and on a what-if model for a few edits."""

    user: int
    items: list[list[int]]
    """By row, the best unseen items."""
    scores: list[list[float]]


class Manifest(TypedDict):
    """It is checked against this shape when a run is opened. Folders of 0.3.0 lack the last three keys."""

    format: int
    name: str
    config: dict[str, Any]
    """The pipeline, with its defaults filled in."""
    versions: dict[str, str]
    plugins: dict[str, str]
    data: dict[str, int]
    data_hashes: dict[str, str]
    llm_calls: int
    llm: dict[str, LLMUsage]
    reasons: dict[str, PoolEntry]
    meanings: dict[str, str]
    caveats: list[CaveatEntry]
    notes: list[str]
    dropped: dict[str, int]
    seconds: dict[str, dict[str, float]]
    stages: list[StageEntry]
    files: list[str]
    key: NotRequired[str]
    probe: NotRequired[list[UserProbe]]
    checksums: NotRequired[dict[str, Checksum]]
