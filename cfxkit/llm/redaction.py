"""Keeps keys out of whatever a server sends back."""

import os
import re

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|JWT")
_SHORTEST_KEY = 6
_LONGEST_WORD = 15
_QUOTED_CHARACTERS = 4
"""Servers quote at least this much of a key's start or end."""


def secrets() -> dict[str, str]:
    """By name, the environment variables that seem to hold a key."""
    values = {name: value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name.upper())}
    return {name: value for name, value in values.items() if _is_like_a_key(value)}


def redact(text: str, key: str | None) -> str:
    """`text` without `key` and the keys in the environment, from which litellm picks its own."""
    for secret in _all_keys(key):
        text = text.replace(secret, "[key]")
    return text


def redact_error(text: str, key: str | None) -> str:
    """Also without the words that quote part of a key, as complaints about a bad key do."""
    parts = [part for secret in _all_keys(key) for part in _ends(secret)]
    words = redact(text, key).split()
    return " ".join("[key]" if any(part in word for part in parts) else word for word in words)


def _ends(key: str) -> tuple[str, str]:
    return key[:_QUOTED_CHARACTERS], key[-_QUOTED_CHARACTERS:]


def _all_keys(key: str | None) -> list[str]:
    """The longest first, in case one holds another."""
    keys = list(secrets().values())
    if key and _is_like_a_key(key):
        keys.append(key)
    return sorted(keys, key=len, reverse=True)


def _is_like_a_key(value: str) -> bool:
    """Servers that need no key are given any word as one, and that word may be part of an answer."""
    is_a_word = value.isalpha() and len(value) <= _LONGEST_WORD
    return len(value) >= _SHORTEST_KEY and not is_a_word
