"""A run as others may see it: files and folders go by their names, and not by where they lie."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

from attrs import evolve

from cfxkit.results.records import Run

# A run may come from another system, so POSIX and Windows paths are both recognised everywhere.
_ROOT = r"(?:/|~[\\/]|[A-Za-z]:[\\/]|\\\\|(?:\.\.?[\\/])+)"
# `local/` starts the name of a language model that is read from a folder.
_WHOLE_PATH = re.compile(rf"(?:local/)?(?P<path>{_ROOT}.*[\\/].+)")
_WORD = r"""[^\s\\/:*?"'<>|;]+"""
_FOLDER = rf"{_WORD}(?:['\ ]{_WORD}){{0,4}}[\\/]+"
_FOLDERS_IN_TEXT = re.compile(
    rf"""
    (?: (?<=local/) | (?<=://) | (?<![\w<:/\\.~%}})\]]) )  # not inside a word, a tag or a web address
    {_ROOT} \\* (?:{_FOLDER})+ (?={_WORD})
    """,
    re.VERBOSE,
)


def without_local_paths(run: Run) -> Run:
    """Paths get into a run through its settings, the names of local models, and error messages."""
    # Where a setting is a path and nothing else, its folders' names may hold any character.
    matches = map(_WHOLE_PATH.fullmatch, _texts(run.manifest["config"]))
    longest_first = sorted({match["path"] for match in matches if match}, key=len, reverse=True)

    def shorten(text: str) -> str:
        for path in longest_first:
            text = text.replace(path, PureWindowsPath(path).name)  # it reads both kinds of slash
        return _FOLDERS_IN_TEXT.sub("", text)

    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return shorten(value)
        if isinstance(value, list):
            return [clean(entry) for entry in value]
        if not isinstance(value, Mapping):
            return value
        table = {key: clean(entry) for key, entry in value.items()}
        if isinstance(table.get("use"), str):  # such as "plugins/mine.py:Mine"
            table["use"] = PureWindowsPath(table["use"]).name
        return table

    manifest = clean(run.manifest)
    manifest["llm"] = {}
    for number, (model, usage) in enumerate(run.manifest["llm"].items(), 1):
        name = shorten(model)
        if name in manifest["llm"]:
            name = f"{name} ({number})"
        manifest["llm"][name] = usage
    explanations = [
        evolve(row, text=shorten(row.text)) if row.status == "error" else row for row in run.explanations
    ]
    return evolve(run, manifest=manifest, explanations=explanations)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for entry in value:
            yield from _texts(entry)
