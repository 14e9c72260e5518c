"""A ranking from reasons, in plain words."""

from collections.abc import Sequence

from cfxkit.data.dataset import Dataset
from cfxkit.reasons.records import ReasonOutcome
from cfxkit.wording import listing

_MOST_REASONS_NAMED = 4
_ITEMS_NAMED = 2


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
