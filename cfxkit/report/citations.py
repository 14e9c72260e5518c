"""Every item and reason that an explanation rests on, including those that its sentence leaves out."""

from collections.abc import Iterable

from attrs import frozen

from cfxkit.data.dataset import Dataset
from cfxkit.results.records import Explanation, ReasonExplanation

_RECOMMENDED_BY_REASONS = 2


@frozen
class Citation:
    shown: str
    words: str
    """What a search looks in: the title, the ID of an item that has no title, or the reason."""


def citations(row: Explanation | ReasonExplanation, data: Dataset) -> dict[str, list[Citation]]:
    """By heading."""

    def items(ids: Iterable[str | None]) -> list[Citation]:
        indices = [data.item_index[item] for item in ids if item is not None]
        return [Citation(data.label(at), data.titles[at] or data.item_ids[at]) for at in indices]

    def reasons(texts: Iterable[str]) -> list[Citation]:
        return [Citation(f"“{text}”", text) for text in dict.fromkeys(texts)]

    if isinstance(row, ReasonExplanation):
        recommended = row.ranking[:_RECOMMENDED_BY_REASONS] if row.status == "found" else []
        groups = {"Recommended": items(recommended), "Reasons": reasons(row.reasons)}
    else:
        failed = row.holds is False
        groups = {
            "Recommended": items([row.recommended]),
            "Proposed set, which failed its check" if failed else "Set": items(row.removed),
            "Proposed additions" if failed else "Added": items(row.added),
            "Claimed to leave the top" if failed else "Leaving the top": items(row.leaving),
            "Proposed replacement" if failed else "Replacement": items([row.replacement]),
            "Reasons given, unchecked": reasons(text for given in row.cited.values() for text in given),
            "Set aside": items(drop.item for account in row.filters for drop in account.dropped),
        }
    return {heading: cited for heading, cited in groups.items() if cited}
