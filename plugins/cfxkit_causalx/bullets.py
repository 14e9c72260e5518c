"""Sentences from a list as an LLM writes one."""

import re

_BULLET = re.compile(r"\s*(?:[-*\u2022\u2013]+|\d{1,2}[.)](?!\d))\s*")


def list_entries(text: str) -> list[str]:
    """The lines that have a bullet or a number, without it; or every line, if none has."""
    lines = text.replace("**", "").splitlines()
    marked = [_BULLET.sub("", line, count=1) for line in lines if _BULLET.match(line)]
    return [line.strip() for line in marked or lines if line.strip()]
