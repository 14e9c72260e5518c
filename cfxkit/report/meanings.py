"""What each metric means, and which direction is better."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from attrs import frozen

Direction = Literal["higher", "lower", ""]


@frozen
class Meaning:
    text: str
    better: Direction
    """Empty where neither direction is known to be better."""


# By a metric's name less its cutoff.
_OF_CORE: dict[str, tuple[Direction, str]] = {
    "found_rate": (
        "higher",
        "The share of recommendations for which the method gave a set, or of users for whom it gave a usable "
        "ranking.",
    ),
    "size": ("lower", "The mean number of items in a set."),
    "caused_rate": (
        "higher",
        "The share of recommendations whose explanation holds: what it claims happens without the set, and "
        "does not happen under the placebo, which is the same check with the history left whole.",
    ),
    "true_rate": (
        "higher",
        "The share of recommendations whose explanation is true: what it claims happens without the set. "
        "Noise in training can do that by itself, so this is a weaker test than holding.",
    ),
    "top1_rate": (
        "higher",
        "The share of recommendations for which, without the set, the replacement comes first, leaving aside "
        "the items that were already above the recommendation.",
    ),
    "placebo_rate": (
        "lower",
        "The share of recommendations for which what is claimed happens under the placebo.",
    ),
    "random_rate": (
        "lower",
        "The share of recommendations for which what is claimed happens once a random set of the same size "
        "is removed.",
    ),
    "displaced_rate": (
        "lower",
        "The share of first items that the placebo alone moves out of first place, among those whose set was "
        "checked by fine-tuning. It measures the recommender's training noise, and not the method.",
    ),
    "rank_fell_rate": (
        "higher",
        "Among sets that claim support, the share without which the recommendation ranks lower than it does "
        "with the history left whole.",
    ),
    "enough_rate": (
        "higher",
        "Among sets that claim support, the share that are enough: as the user's whole history, they would "
        "put the recommendation in the top 10, or at its own rank if that is further down.",
    ),
    "thin_rate": (
        "lower",
        "Among sets that claim support, the share whose evidence is thin: few users have both the "
        "recommendation and a cited item.",
    ),
    "hr": ("higher", "Hit rate: the share of test items that rank in the top {k}."),
    "hit": ("higher", "The share of users who have one of their test items in the top {k}."),
    "recall": ("higher", "The share of a user's test items that are in the top {k}."),
    "ndcg": (
        "higher",
        "Normalised discounted cumulative gain (nDCG), from 0 to 1: a test item in the top {k} earns more "
        "the higher it ranks, and a perfect order earns 1.",
    ),
    "agreement": (
        "",
        "The share of users whose first item is also the recommender's first. Higher is closer to the "
        "recommender, which is neither better nor worse.",
    ),
    "commonness": ("lower", "The share of all interactions for which a chosen reason was given."),
    "variety": ("higher", "How unlike each other a user's reasons are, as their mean cosine distance."),
    "distinctness": ("higher", "The number of distinct reasons over the number of all reasons chosen."),
    "rank_shift": (
        "higher",
        "How many places a candidate moves when the reasons are swapped for random ones. It is 0 if the "
        "ranking ignores the reasons.",
    ),
}
# For published metrics whose descriptions name no direction.
_DIRECTIONS: dict[str, Direction] = {
    "epd": "lower",
    "pds": "lower",
    "pjs": "lower",
    "gini": "lower",
    "pn-s": "higher",
    "pn-s-list": "higher",
    "pn-r": "higher",
    "llm_support": "higher",
    "llm_agreement": "higher",
}
_ITEM_GROUPS = {"popular": " Only popular test items count.", "tail": " Only test items in the tail count."}


def meanings(metrics: Iterable[str], described: Mapping[str, str]) -> dict[str, Meaning]:
    """`described` has, for each plugin's metric, the first line of its docstring."""
    return {metric: _meaning(metric, described) for metric in metrics}


def _meaning(metric: str, described: Mapping[str, str]) -> Meaning:
    stem, _, suffix = metric.partition("@")
    if stem in _OF_CORE and metric not in described:
        better, text = _OF_CORE[stem]
        cutoff, _, group = suffix.partition("_")
        return Meaning(text.format(k=cutoff) + _ITEM_GROUPS.get(group, ""), better)
    text = described.get(metric, "")
    if re.search(r"\bhigher is better\b", text, re.IGNORECASE):
        return Meaning(text, "higher")
    if re.search(r"\blower is better\b", text, re.IGNORECASE):
        return Meaning(text, "lower")
    if stem in _DIRECTIONS:
        return Meaning(text, _DIRECTIONS[stem])
    return Meaning(f"{text} Its plugin names no better direction.".strip(), "")
