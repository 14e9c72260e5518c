"""Users and items by the names that people give them."""

import difflib
from typing import Any

from cfxkit.base.errors import InputError, suggest
from cfxkit.data.dataset import Dataset, id_text

_MOST_NAMED = 5
_LONGEST_COMPARED = 200


def find_user(data: Dataset, name: Any, advice: str = "") -> int:
    if (text := id_text(name)) not in data.user_index:
        nearest = suggest(text[:_LONGEST_COMPARED], data.user_ids)
        raise InputError(f"Unknown user {text!r:.{_LONGEST_COMPARED}}. {nearest} {advice}".strip())
    return data.user_index[text]


def find_item(data: Dataset, name: Any, by_title: bool = False) -> int:
    """An ID comes first. A title must be the whole of one item's, in any letter case."""
    if (text := id_text(name)) in data.item_index:
        return data.item_index[text]
    titles, wanted = [title.casefold() for title in data.titles], text.casefold()
    same = [item for item, title in enumerate(titles) if title and title == wanted]
    if by_title and len(same) == 1:
        return same[0]
    near = same or [item for item, title in enumerate(titles) if wanted and wanted in title]
    near = near or list(
        map(titles.index, difflib.get_close_matches(wanted[:_LONGEST_COMPARED], set(filter(None, titles))))
    )
    if near and not text.isdecimal():
        listed = ", ".join(f"{data.item_ids[item]} for {data.label(item)}" for item in near[:_MOST_NAMED])
        advice = f"Give one of these IDs: {listed}{', ...' if len(near) > _MOST_NAMED else '.'}"
    else:
        advice = suggest(text[:_LONGEST_COMPARED], data.item_ids)
    wrong = "Several items are called" if by_title and same else "Unknown item"
    raise InputError(f"{wrong} {text!r:.{_LONGEST_COMPARED}}. {advice}")
