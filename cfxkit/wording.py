"""An outcome in plain words, which never claim more than the evidence shows."""

from collections.abc import Sequence

from cfxkit.data.dataset import Dataset
from cfxkit.records import Outcome

_MOST_ITEMS_NAMED = 12


def explain_in_words(outcome: Outcome, data: Dataset) -> str:
    if outcome.recommended is None:
        return "There is nothing left to recommend: every item is already in your history."
    recommended, chosen = data.label(outcome.recommended), outcome.chosen
    opening = f"You were recommended {recommended}."
    if chosen is None:
        reason = {"budget_exhausted": " within the search budget", "error": f": {outcome.error}"}
        return f"{opening} No explanation was found{reason.get(outcome.status, '')}."
    removed = _listing([data.label(item) for item in chosen.removed])
    if chosen.replacement is None:
        return f"{opening} Your history includes {removed}; no effect on the recommendation is claimed."
    replacement = data.label(chosen.replacement)
    return (
        f"{opening} By an unchecked estimate, without {removed} in your history, "
        f"{replacement} might rank above it."
    )


def _listing(labels: Sequence[str]) -> str:
    if len(labels) > _MOST_ITEMS_NAMED:
        labels = [*labels[: _MOST_ITEMS_NAMED - 1], f"{len(labels) - _MOST_ITEMS_NAMED + 1} more items"]
    return labels[0] if len(labels) == 1 else f"{', '.join(labels[:-1])} and {labels[-1]}"
