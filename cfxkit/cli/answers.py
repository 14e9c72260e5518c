"""What `explain` prints."""

from collections.abc import Sequence
from typing import Any

import attrs
from attrs import frozen

from cfxkit.api.answers import UserAnswer, WhatIfAnswer
from cfxkit.api.views import Inspector
from cfxkit.base.errors import InputError
from cfxkit.cli.printing import complain, say, say_under
from cfxkit.data.dataset import Dataset
from cfxkit.data.lookup import ids_with_titles, items_called
from cfxkit.report.summary import filter_lines, outcome_of
from cfxkit.results.records import Explanation

_HOW = {
    "exact": "exact",
    "refit": "estimated by refitting only this user",
    "estimated": "estimated from influence",
}


@frozen
class Answers:
    """All that one command asked about a user."""

    user: UserAnswer
    list_explanations: Sequence[Explanation] = ()
    alternatives: Sequence[Explanation] = ()
    why: Explanation | None = None
    why_not: Explanation | None = None
    what_if: WhatIfAnswer | None = None

    def as_json(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False)
        return attrs.asdict(fields.pop("user")) | fields


def gather(
    inspector: Inspector,
    user: str,
    item: str | None,
    method: str | None,
    why_not: str | None,
    without: Sequence[str],
) -> Answers:
    """The answers to the questions given, or an overview if there are none."""
    about = inspector.user(user)
    if item is None and why_not is None and not without:
        return _overview(inspector, about, method)
    answers = Answers(about)
    if without:
        answers = attrs.evolve(answers, what_if=inspector.what_if(about.user, without))
    if item is not None or method is not None:
        answers = attrs.evolve(answers, why=inspector.why(about.user, item, method, without))
    if why_not is None:
        return answers
    if without and inspector.questions.rank(about.user, why_not, without) == 1:
        note = "Without those items, the one that you asked about comes first."
        return attrs.evolve(answers, user=attrs.evolve(about, notes=[*about.notes, note]))
    return attrs.evolve(answers, why_not=inspector.why_not(about.user, why_not, without))


def _overview(inspector: Inspector, about: UserAnswer, method: str | None) -> Answers:
    try:
        explanations = inspector.list_explanations(about, method)
    except InputError as error:
        if method is not None:
            raise
        # What the run stored can still be shown.
        explanations = []
        about = attrs.evolve(about, notes=list(dict.fromkeys([*about.notes, str(error)])))
    return Answers(about, explanations, inspector.alternatives(about))


def point_out_titles(name: str | None, data: Dataset) -> None:
    """Where an item's ID is the title of others, as a number may be, says so and gives their IDs."""
    if name is None or name not in data.item_index:
        return
    item = data.item_index[name]
    others = [other for other in items_called(data, name) if other != item]
    if others:
        taken = f"{name} is taken as the ID of {data.label(item)}."
        complain(f"{taken} If you mean the title, give its ID: {ids_with_titles(data, others)}", "yellow")


def show(answers: Answers, data: Dataset) -> None:
    about = answers.user
    cohort = "" if about.cohort == "all" else f", in the cohort {about.cohort}"
    say(f"User {about.user}: {len(about.history):,} items in the history{cohort}.")
    if not (answers.what_if or answers.why or answers.why_not):
        _show_overview(answers, data)
    if answers.what_if:
        _show_what_if(answers.what_if, data)
    if answers.why:
        _show_explanation(f"Why, by {answers.why.method}", answers.why, data)
    if answers.why_not:
        _show_explanation("Why not", answers.why_not, data)
    for note in about.notes:
        say(f"\n{note}", style="yellow")


def _show_overview(answers: Answers, data: Dataset) -> None:
    about = answers.user
    _show_list(answers, data)
    for row in about.explanations:
        in_list = row in answers.list_explanations
        if row.rank in (None, 1) and (not in_list or row.filters):
            _show_explanation(f"By {row.method}, for the first item", row, data)
    for ranked in about.rankings:
        heading = f"By {ranked.method}, among {len(ranked.candidates):,} sampled candidates"
        say_under(heading, ranked.text, *(f"- {reason}" for reason in ranked.reasons))
    if answers.alternatives:
        say_under("Alternatives", *(row.text for row in answers.alternatives))


def _show_list(answers: Answers, data: Dataset) -> None:
    listed = answers.user.recommendations
    if listed is None:
        return
    headings = [
        f"{rank}. {_named(item, data)}" for rank, item in zip(listed.ranks, listed.items, strict=True)
    ]
    if not answers.list_explanations:
        say_under("Recommendations", *headings, *listed.notes)
        return
    say_under(f"Recommendations, explained by {answers.list_explanations[0].method}", *listed.notes)
    for heading, row in zip(headings, answers.list_explanations, strict=True):
        say_under(heading, *_explained(row))


def _show_explanation(heading: str, row: Explanation, data: Dataset) -> None:
    say_under(heading, *_explained(row), *filter_lines(row, data))


def _show_what_if(answer: WhatIfAnswer, data: Dataset) -> None:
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


def _explained(row: Explanation) -> list[str]:
    if not row.removed:
        return [row.text]
    return [row.text, f"Evidence: {row.evidence}; {outcome_of(row)}. The set's IDs: {' '.join(row.removed)}"]


def _named(item: str, data: Dataset) -> str:
    title = data.titles[data.item_index[item]]
    return f"{title} (ID {item})" if title else f"item {item}"
