"""What `explain` prints."""

from collections.abc import Sequence

from cfxkit.api.answers import UserAnswer, WhatIfAnswer
from cfxkit.cli.printing import say, say_under
from cfxkit.data.dataset import Dataset
from cfxkit.report.summary import filter_lines, outcome_of
from cfxkit.results.records import Explanation

_LISTED = 5
_HOW = {
    "exact": "exact",
    "refit": "estimated by refitting only this user",
    "estimated": "estimated from influence",
}


def show_user(answer: UserAnswer, alternatives: Sequence[Explanation], data: Dataset) -> None:
    cohort = "" if answer.cohort == "all" else f", in the cohort {answer.cohort}"
    say(f"User {answer.user}: {len(answer.history):,} items in the history{cohort}.")
    if answer.recommendations:
        listed = answer.recommendations
        lines = [
            f"{rank}. {_named(item, data)}" for rank, item in zip(listed.ranks, listed.items, strict=True)
        ]
        notes = listed.notes if len(lines) <= _LISTED else []
        say_under("Recommendations", *lines[:_LISTED], *notes)
    for row in answer.explanations:
        say_under(f"By {row.method}", *_explained(row, data), *filter_lines(row, data))
    for ranked in answer.rankings:
        say_under(f"By {ranked.method}", ranked.text, *(f"- {reason}" for reason in ranked.reasons))
    if alternatives:
        say_under("Alternatives", *(row.text for row in alternatives))
    for note in answer.notes:
        say(f"\n{note}", style="yellow")


def show_why_not(row: Explanation, data: Dataset) -> None:
    say_under("Why not", *_explained(row, data))


def show_what_if(answer: WhatIfAnswer, data: Dataset) -> None:
    listed = answer.recommendations
    lines = [
        f"{rank}. {_named(item, data)}{_movement(rank, former)}"
        for rank, item, former in zip(listed.ranks, listed.items, answer.former_ranks, strict=True)
    ]
    gone = ", ".join(data.label(data.item_index[item]) for item in answer.without)
    say_under(f"Without {gone} ({_HOW[answer.evidence]})", *lines, *listed.notes)


def _movement(rank: int, former: int | None) -> str:
    if former is None:
        return ", new"
    return "" if former == rank else f", was {former}"


def _explained(row: Explanation, data: Dataset) -> list[str]:
    if not row.removed:
        return [row.text]
    return [row.text, f"Evidence: {row.evidence}; {outcome_of(row)}. The set's IDs: {' '.join(row.removed)}"]


def _named(item: str, data: Dataset) -> str:
    title = data.titles[data.item_index[item]]
    return f"{title} (ID {item})" if title else f"item {item}"
