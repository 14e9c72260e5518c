"""Keeps keys out of whatever a server sends back."""

import os
import re

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
_SHORTEST_KEY = 6
_LONGEST_WORD = 15


def redact(text: str, *keys: str | None) -> str:
    """`text` without `keys` and the keys in the environment, from which litellm picks its own."""
    found = [value for name, value in os.environ.items() if _SECRET_NAME.search(name.upper())]
    for key in sorted((key.strip() for key in (*keys, *found) if key), key=len, reverse=True):
        # Servers that need no key are given any word as one, and that word may be part of an answer.
        if len(key) >= _SHORTEST_KEY and (len(key) > _LONGEST_WORD or not key.isalpha()):
            text = text.replace(key, "[key]")
    return text
