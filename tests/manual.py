"""The manual's code blocks."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each one's language, the file that it is to be saved as, if any, and its text."""
    return _BLOCK.findall((ROOT / page).read_text("utf-8"))


def commands(text):
    return [words for line in text.splitlines() if (words := shlex.split(line, comments=True))]


def assert_shown(excerpt, printed):
    """Each line of the excerpt was printed, in that order, however it was wrapped or aligned."""
    rest = " ".join(printed.split())
    for line in filter(str.strip, excerpt.splitlines()):
        _, found, rest = rest.partition(" ".join(line.split()))
        assert found, f"The manual shows {line!r}, but this was printed:\n{printed}"


def follow(page, folder, call):
    """Does as a reader would. `call` runs a command in a folder, and returns what it printed."""
    printed = ""
    for language, file, text in blocks(page):
        if file:
            (folder / file).write_text(text, "utf-8")
        elif language == "text":
            assert_shown(text, printed)
        elif language == "sh":
            printed = ""
            for words in commands(text):
                if words[0] == "cd":
                    folder /= words[1]
                elif words[0] == "mv":
                    (folder / words[1]).rename(folder / words[2])
                else:
                    printed += call(words, folder)
    return folder
