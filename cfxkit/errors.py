"""The errors that cfxkit raises on purpose."""

import difflib
from collections.abc import Iterable

_MOST_NAMES_LISTED = 20


class InputError(Exception):
    """A mistake in the user's pipeline, data or arguments. The message says how to mend it."""


class ComponentError(Exception):
    """A component failed, or returned something that its protocol forbids."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest valid one, or else all of them."""
    spellings = {choice.casefold(): choice for choice in valid}
    if nearest := difflib.get_close_matches(name.casefold(), spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]!r}?"
    if not spellings:
        return "There is nothing to choose from here."
    listed = ", ".join(map(repr, list(spellings.values())[:_MOST_NAMES_LISTED]))
    return f"Choose from {listed}{', ...' if len(spellings) > _MOST_NAMES_LISTED else '.'}"
