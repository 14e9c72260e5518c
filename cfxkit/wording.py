"""An outcome in plain words, which never claim more than the evidence shows."""

from collections.abc import Sequence

from cfxkit.data.dataset import Dataset
from cfxkit.records import Outcome

_MOST_ITEMS_NAMED = 25
_CHECKS = {
    "retrained": "retraining the model",
    "refit": "learning only your profile again",
    "exact": "scoring the edited history",
    "estimated": "estimate",
    "none": "the method itself",
}


def explain_in_words(outcome: Outcome, data: Dataset) -> str:
    if outcome.recommended is None:
        return "There is nothing left to recommend: every item is already in your history."
    recommended, chosen = data.label(outcome.recommended), outcome.chosen
    opening = f"You were recommended {recommended}."
    if chosen is None:
        reason = {"budget_exhausted": " within the search budget", "error": f": {outcome.error}"}
        return f"{opening} No explanation was found{reason.get(outcome.status, '')}."
    check = _CHECKS[chosen.evidence]
    if chosen.holds is False:
        return f"{opening} There is no explanation: the proposed set failed its check by {check}."
    removed = _listing([data.label(item) for item in chosen.removed])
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


def _listing(labels: Sequence[str]) -> str:
    if len(labels) > _MOST_ITEMS_NAMED:
        labels = [*labels[: _MOST_ITEMS_NAMED - 1], f"{len(labels) - _MOST_ITEMS_NAMED + 1} more items"]
    return labels[0] if len(labels) == 1 else f"{', '.join(labels[:-1])} and {labels[-1]}"
