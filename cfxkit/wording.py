"""An outcome in plain words, which never claim more than the evidence shows."""

from collections.abc import Mapping, Sequence

from cfxkit.data.dataset import Dataset
from cfxkit.records import Outcome

_MOST_ITEMS_NAMED = 25
_MOST_REASONS_NAMED = 3
_CHECKS = {
    "retrained": "retraining the model",
    "refit": "learning only your profile again",
    "exact": "scoring the edited history",
    "estimated": "estimate",
    "none": "the method itself",
}


def explain_in_words(
    outcome: Outcome, data: Dataset, cited: Mapping[int, Sequence[str]] | None = None
) -> str:
    """`cited` has, by removed item, the reasons given for it."""
    claim = _claim(outcome, data)
    if not cited or (outcome.chosen and outcome.chosen.holds is False):
        return claim
    citations = [f"“{given[0]}” for {data.label(item)}" for item, given in cited.items()]
    listed = listing(citations[:_MOST_REASONS_NAMED])
    return f"{claim} Among the reasons given for those choices, themselves unchecked: {listed}."


def answer_in_words(outcome: Outcome, data: Dataset, item: int, place: int) -> str:
    """For a question about `item`, which has that place in the user's list."""
    if place == 1:
        return _claim(outcome, data)
    standing = f"{data.label(item)} is number {place:,} in your list."
    return (
        _claim(outcome, data, standing)
        if item == outcome.recommended
        else f"{standing} {_claim(outcome, data)}"
    )


def dropped_lines(dropped: Mapping[str, int]) -> list[str]:
    return [f"{count:,} {'row' if count == 1 else 'rows'} {cause}." for cause, count in dropped.items()]


def _claim(outcome: Outcome, data: Dataset, opening: str | None = None) -> str:
    if outcome.recommended is None:
        return "There is nothing left to recommend: every item is already in your history."
    recommended, chosen = data.label(outcome.recommended), outcome.chosen
    opening = opening or f"You were recommended {recommended}."
    if chosen is None:
        reason = {"budget_exhausted": " within the search budget", "error": f": {outcome.error}"}
        return f"{opening} No explanation was found{reason.get(outcome.status, '')}."
    check = _CHECKS[chosen.evidence]
    if chosen.holds is False:
        return f"{opening} There is no explanation: the proposed set failed its check by {check}."
    removed = listing([data.label(item) for item in chosen.removed])
    if chosen.replacement is None or chosen.evidence == "none":
        return f"{opening} Your history includes {removed}; no effect on the recommendation is claimed."
    replacement = data.label(chosen.replacement)
    if chosen.holds is None or chosen.evidence == "estimated":
        guess = f"without {removed} in your history, {replacement} might rank above it"
        return f"{opening} By an unchecked estimate, {guess}."
    # A refit leaves the rest of the model as it was, so it is only a better estimate.
    would = "would probably" if chosen.evidence == "refit" else "would"
    change = (
        f"you {would} get {replacement} instead"
        if chosen.comes_first
        else f"{replacement} {would} rank above it"
    )
    return f"{opening} Without {removed} in your history, {change} (checked by {check})."


def listing(labels: Sequence[str], most: int = _MOST_ITEMS_NAMED, what: str = "items") -> str:
    if len(labels) > most:
        labels = [*labels[: most - 1], f"{len(labels) - most + 1} more {what}"]
    return labels[0] if len(labels) == 1 else f"{', '.join(labels[:-1])} and {labels[-1]}"
