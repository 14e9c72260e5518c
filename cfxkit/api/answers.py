"""The answers to questions about one user. Users and items carry the IDs of the user's own files."""

from attrs import frozen

from cfxkit.models.checks import Evidence
from cfxkit.results.records import Explanation, ReasonExplanation


@frozen
class Recommendations:
    items: list[str]
    titles: list[str]
    scores: list[float]
    evidence: Evidence
    """`exact` where they are the model's own scores; else `refit` or `estimated`."""
    ranks: list[int]
    """From 1. Items that tie share a rank, and their order is not the model's choice."""
    notes: list[str]
    """Why the list is short, and what a stronger check of the same edit found."""


@frozen
class HistoryItem:
    item: str
    popularity: float
    """The share of users who have it."""
    influence: float | None
    """On the first recommendation's score; None where the recommender cannot say."""


@frozen
class UserAnswer:
    user: str
    cohort: str
    history: list[HistoryItem]
    """Oldest first."""
    recommendations: Recommendations | None
    explanations: list[Explanation]
    """The run's own; for a user whom it did not explain, one that was searched for now."""
    rankings: list[ReasonExplanation]
    titles: dict[str, str]
    """Of every item named here."""
    notes: list[str]


@frozen
class ItemMatch:
    item: str
    title: str


@frozen
class RankAnswer:
    item: str
    title: str
    rank: int
    """From 1, in the list without the removed items."""
    former_rank: int
    """With the whole history."""


@frozen
class WhatIfAnswer:
    user: str
    without: list[str]
    recommendations: Recommendations
    former_ranks: list[int | None]
    """For each item, its rank from 1 with the whole history; None if it was not in that list."""
    exact: bool
    evidence: Evidence
