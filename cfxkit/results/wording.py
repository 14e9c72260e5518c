"""Results in plain words, which never claim more than the evidence shows."""

from collections.abc import Mapping, Sequence

from cfxkit.components.records import LIST_LENGTH, Candidate, Outcome, ReasonOutcome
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


def why_not_in_words(explanation: str, item: str, rank: int) -> str:
    """For the question of what keeps `item` below the first, which `explanation` is about."""
    return f"{item} is number {rank:,} in your list. {explanation}"


def dropped_lines(dropped: Mapping[str, int]) -> list[str]:
    return [f"{count:,} {'row' if count == 1 else 'rows'} {cause}." for cause, count in dropped.items()]


def stronger_check_in_words(result: str) -> str:
    """For an estimate that the run's fine-tuning of the same set contradicts or goes beyond."""
    return (
        "This is an estimate. Fine-tuning the whole model without the same items is the stronger check, "
        f"and it {result}."
    )


def _claim(outcome: Outcome, data: Dataset) -> str:
    if outcome.recommended is None:
        return NOTHING_KNOWN if data.train.lengths[outcome.user] < data.n_items else NOTHING_LEFT
    item = data.label(outcome.recommended)
    chosen = outcome.chosen
    if chosen and chosen.aim == "support" and chosen.holds is not False:
        return _support(outcome, item, data) + _dispute(chosen)
    opening = (
        f"{item} is number {outcome.rank:,} in your list."
        if outcome.above
        else f"You were recommended {item}."
    )
    if chosen is None:
        reason = {"budget_exhausted": " within the search budget", "error": f": {outcome.error}"}
        return f"{opening} No explanation was found{reason.get(outcome.status, '')}."
    return f"{opening} {_effect(outcome, data)}{_dispute(chosen)}"


def _effect(outcome: Outcome, data: Dataset) -> str:
    chosen = outcome.claim
    check = _CHECKS[chosen.evidence]
    if chosen.holds is False:
        return f"There is no explanation: the proposed set failed its check by {check}."
    if chosen.aim is None or chosen.evidence == "none":
        named = f"Your history includes {_labels(chosen.removed, data)}"
        if not chosen.removed:
            named = f"You could add {_labels(chosen.added, data)}"
        return f"{named}; no effect on the recommendation is claimed."
    edit = _edit(chosen, data)
    if not _is_checked(chosen):
        return f"By an unchecked estimate, {edit}, {_change(outcome, 'might', data)}."
    return f"{edit[0].upper()}{edit[1:]}, {_change(outcome, _would(chosen), data)} (checked by {check})."


def _edit(chosen: Candidate, data: Dataset) -> str:
    parts = []
    if chosen.removed:
        parts.append(f"without {_labels(chosen.removed, data)}")
    if chosen.added:
        parts.append(f"with {_labels(chosen.added, data)}")
    return f"{', and '.join(parts)} in your history"


def _change(outcome: Outcome, would: str, data: Dataset) -> str:
    chosen = outcome.claim
    if chosen.aim == "leave-top":
        leavers = _labels(chosen.leaving, data) if chosen.leaving else "it"
        return f"{leavers} {would} leave your top {chosen.leave_top:,}"
    assert chosen.replacement is not None
    replacement = data.label(chosen.replacement)
    if chosen.comes_first and not outcome.above and _is_checked(chosen):
        return f"you {would} get {replacement} instead"
    return f"{replacement} {would} rank above it"


def _support(outcome: Outcome, item: str, data: Dataset) -> str:
    chosen = outcome.claim
    several = len(chosen.removed) > 1
    would = _would(chosen) if _is_checked(chosen) else "might"
    how = f"checked by {_CHECKS[chosen.evidence]}" if _is_checked(chosen) else "an unchecked estimate"
    sentences = [
        f"{item} is number {outcome.rank:,} in your list because of {_labels(chosen.removed, data)}.",
        f"Without {'them' if several else 'that'}, {_fall(outcome, would)} ({how}).",
    ]
    if outcome.enough is not None and len(chosen.removed) < data.train.lengths[outcome.user]:
        # Only a what-if model can say this for certain, as it is never tested by fine-tuning.
        verb = "would" if chosen.evidence == "exact" else "would probably"
        alone = "They alone" if several else "That alone"
        length = max(LIST_LENGTH, outcome.rank)
        sentences.append(f"{alone} {verb} {'' if outcome.enough else 'not '}put it in your top {length:,}.")
    if outcome.rank_in_placebo not in (None, outcome.rank):
        sentences.append(f"Training noise alone moves it to number {outcome.rank_in_placebo:,}.")
    if chosen.thin:
        sentences.append("The evidence is thin: few users link these items.")
    return " ".join(sentences)


def _fall(outcome: Outcome, would: str) -> str:
    if outcome.verdict is None:
        return f"its score {would} fall"
    if outcome.verdict.level:
        return f"nothing {would} set it apart from other items"
    if outcome.rank_fell and outcome.rank_without != outcome.rank:
        verb = "fall to" if (outcome.rank_without or 0) > outcome.rank else "be"
        return f"it {would} {verb} number {outcome.rank_without:,}"
    verb = "stay" if outcome.rank_without == outcome.rank else "be"
    return f"its score {would} fall, though it would {verb} number {outcome.rank_without:,}"


def _is_checked(chosen: Candidate) -> bool:
    return chosen.holds is not None and chosen.evidence != "estimated"


def _would(chosen: Candidate) -> str:
    # A refit leaves the rest of the model as it was, so it is only a better estimate.
    return "would probably" if chosen.evidence == "refit" or chosen.disputed_by else "would"


def _labels(items: Sequence[int], data: Dataset) -> str:
    return listing([data.label(item) for item in items])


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
