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


def follow(page, folder, call):
    """Does as a reader would: saves the files, and hands each command to `call` with its folder."""
    for language, file, text in blocks(page):
        if file:
            (folder / file).write_text(text, "utf-8")
        for words in commands(text) if language == "sh" else ():
            if words[0] == "cd":
                folder /= words[1]
            else:
                call(words, folder)
    return folder
