"""Results in plain words, which never claim more than the evidence shows."""

from collections.abc import Mapping, Sequence

from cfxkit.components.records import Candidate, Outcome, ReasonOutcome
from cfxkit.data.dataset import Dataset

_MOST_ITEMS_NAMED = 25
_MOST_CITATIONS = 3
_CHECKS = {
    "retrained": "fine-tuning the model",
    "refit": "refitting only your profile",
    "exact": "scoring the edited history",
    "estimated": "estimate",
    "none": "the method itself",
}
NOTHING_LEFT = "There is nothing left to recommend: every item is already in your history."
NOTHING_KNOWN = (
    "There is no recommendation to explain: the model has nothing on you that puts one item first, "
    "as its best scores are tied."
)

_MOST_REASONS_NAMED = 4
_ITEMS_NAMED = 2


def explain_in_words(
    outcome: Outcome, data: Dataset, cited: Mapping[int, Sequence[str]] | None = None
) -> str:
    """`cited` has, by removed item, the reasons given for it."""
    claim = _claim(outcome, data)
    if not cited or (outcome.chosen and outcome.chosen.holds is False):
        return claim
    citations = [f"“{given[0]}” for {data.label(item)}" for item, given in cited.items()]
    listed = listing(citations[:_MOST_CITATIONS])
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


def stronger_check_in_words(recommended: str, replacement: str, held: bool) -> str:
    """For an estimate that the run's fine-tuning of the same set contradicts or goes beyond."""
    result = "put" if held else "did not show that removing them puts"
    return (
        "Fine-tuning the whole model without the same items is the stronger check, "
        f"and it {result} {replacement} above {recommended}."
    )


def _claim(outcome: Outcome, data: Dataset, opening: str | None = None) -> str:
    if outcome.recommended is None:
        return NOTHING_KNOWN if data.train.lengths[outcome.user] < data.n_items else NOTHING_LEFT
    opening = opening or f"You were recommended {data.label(outcome.recommended)}."
    if outcome.chosen is None:
        reason = {"budget_exhausted": " within the search budget", "error": f": {outcome.error}"}
        return f"{opening} No explanation was found{reason.get(outcome.status, '')}."
    return f"{opening} {_effect(outcome.chosen, data)}{_dispute(outcome.chosen)}"


def _effect(chosen: Candidate, data: Dataset) -> str:
    check = _CHECKS[chosen.evidence]
    if chosen.holds is False:
        return f"There is no explanation: the proposed set failed its check by {check}."
    removed = listing([data.label(item) for item in chosen.removed])
    if chosen.replacement is None or chosen.evidence == "none":
        return f"Your history includes {removed}; no effect on the recommendation is claimed."
    replacement = data.label(chosen.replacement)
    if chosen.holds is None or chosen.evidence == "estimated":
        guess = f"without {removed} in your history, {replacement} might rank above it"
        return f"By an unchecked estimate, {guess}."
    # A refit leaves the rest of the model as it was, so it is only a better estimate.
    would = "would probably" if chosen.evidence == "refit" or chosen.disputed_by else "would"
    if chosen.comes_first:
        change = f"you {would} get {replacement} instead"
    else:
        change = f"{replacement} {would} rank above it"
    return f"Without {removed} in your history, {change} (checked by {check})."


def _dispute(chosen: Candidate) -> str:
    if chosen.disputed_by is None:
        return ""
    if chosen.disputed_by == "retrained":
        result = "did not confirm this" if chosen.holds else "passed"
        return f" A second fine-tuning without the same items {result}."
    return f" A weaker check, by {_CHECKS[chosen.disputed_by]}, does not show this change."


def listing(labels: Sequence[str], most: int = _MOST_ITEMS_NAMED, what: str = "items") -> str:
    if len(labels) > most:
        labels = [*labels[: most - 1], f"{len(labels) - most + 1} more {what}"]
    return labels[0] if len(labels) == 1 else f"{', '.join(labels[:-1])} and {labels[-1]}"


def rank_in_words(outcome: ReasonOutcome, data: Dataset) -> str:
    ranking = _ranking_sentence(outcome, data)
    if not outcome.unmatched:
        return ranking
    verb = "matches" if len(outcome.unmatched) == 1 else "match"
    return f"{_quoted(outcome.unmatched)} {verb} no known reason. {ranking}"


def _ranking_sentence(outcome: ReasonOutcome, data: Dataset) -> str:
    matched = [reason for reason in outcome.reasons if reason not in outcome.unmatched]
    nothing_matches = bool(outcome.reasons) and not matched
    if outcome.status == "none_found" and nothing_matches:
        return "There is no ranking, because no reason is left to rank by."
    if outcome.status != "found":
        return f"There is no ranking: {outcome.ranking.error or 'the ranker gave no usable answer'}."
    best = ", then ".join(_cited(item, outcome, data) for item in outcome.ranking.items[:_ITEMS_NAMED])
    if matched:
        return f"From {_quoted(matched)}, you are recommended {best}."
    if nothing_matches:
        return f"The ranker puts first {best}, but that does not follow from your reasons."
    return f"Ranked without reasons, you are recommended {best}."


def _cited(item: int, outcome: ReasonOutcome, data: Dataset) -> str:
    if item in outcome.support:
        return f"{data.label(item)} (for “{outcome.support[item]}”)"
    return data.label(item)


def _quoted(reasons: Sequence[str]) -> str:
    return listing([f"“{reason}”" for reason in reasons], _MOST_REASONS_NAMED, "reasons")
