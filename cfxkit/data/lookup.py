"""Users and items by the names that people give them."""

import difflib
import functools
import re
import unicodedata
from typing import Any

from attrs import frozen

from cfxkit.base.errors import InputError, suggest
from cfxkit.data.dataset import Dataset, id_text

_MOST_NAMED = 5
_LONGEST_COMPARED = 200
_LEAST_LIKENESS = 0.75
_ARTICLES = "the|a|an|le|la|les|l|el|los|las|il|der|die|das"
_LEADING_ARTICLE = re.compile(rf"^(?:{_ARTICLES}) ")
_TRAILING_ARTICLE = re.compile(rf", ({_ARTICLES})['\u2019]?\s*(?=:|$)")
_BRACKETED = re.compile(r"\(([^()]*)\)")
_ACCENTS_AND_APOSTROPHES = re.compile("[\u0300-\u036f]|(?<!\\bl)['\u2019](?=\\w)")


@frozen
class _Title:
    """A title as people may type it."""

    words: tuple[str, ...]
    names: frozenset[str]
    """The whole of it, with and without what is in brackets, and with an article in front or left out."""


def find_user(data: Dataset, name: Any, advice: str = "") -> int:
    text = id_text(name)
    if text not in data.user_index:
        nearest = suggest(text[:_LONGEST_COMPARED], data.user_ids)
        raise InputError(f"Unknown user {text!r:.{_LONGEST_COMPARED}}. {nearest} {advice}".strip())
    return data.user_index[text]


def find_item(data: Dataset, name: Any) -> int:
    """An ID comes first. A title must be the whole of one item's, but may lack its year or its article."""
    text = id_text(name)
    if text in data.item_index:
        return data.item_index[text]
    called = [item for item, title in enumerate(data.titles) if title and title.casefold() == text.casefold()]
    # A number may be the ID of an item that the data lacks, so it is not taken for a title that it resembles.
    if not called and not text.isdecimal():
        called = items_called(data, text)
    if len(called) == 1:
        return called[0]
    matches = search_items(data, text, _MOST_NAMED + 1)
    if matches:
        advice = f"Give one of these IDs: {ids_with_titles(data, matches)}"
    else:
        advice = suggest(text[:_LONGEST_COMPARED], data.item_ids)
    wrong = "Several items are called" if called else "Unknown item"
    raise InputError(f"{wrong} {text!r:.{_LONGEST_COMPARED}}. {advice}")


def ids_with_titles(data: Dataset, items: list[int]) -> str:
    """The end of a sentence that offers these items."""
    listed = ", ".join(f"{data.item_ids[item]} for {data.label(item)}" for item in items[:_MOST_NAMED])
    return f"{listed}, ..." if len(items) > _MOST_NAMED else f"{listed}."


def items_called(data: Dataset, text: str) -> list[int]:
    """Those whose whole title this is, the most popular first."""
    wanted = " ".join(_words(text))
    called = [item for item, title in enumerate(_titles_of(data)) if wanted in title.names]
    return _by_popularity(data, called)


def search_items(data: Dataset, text: str, count: int) -> list[int]:
    """The best matches: whole titles, the item with this ID, whole words, parts of words, and misspellings.

    Letter case, accents and punctuation play no part. Among equal matches, the more popular comes first.
    """
    text = text.strip()
    matches = items_called(data, text)
    if text in data.item_index:
        matches.append(data.item_index[text])
    wanted = " ".join(_words(text[:_LONGEST_COMPARED]))
    if wanted:
        matches += _with_words(data, _LEADING_ARTICLE.sub("", wanted).split())
    if wanted and not matches and not text.isdecimal():
        matches = _spelled_like(data, wanted, count)
    return list(dict.fromkeys(matches))[:count]


def _with_words(data: Dataset, words: list[str]) -> list[int]:
    whole, starting, inside = [], [], []
    for item, title in enumerate(_titles_of(data)):
        joined = " ".join(title.words)
        if not all(word in joined for word in words):
            continue
        if all(word in title.words for word in words):
            whole.append(item)
        elif all(f" {word}" in f" {joined}" for word in words):
            starting.append(item)
        else:
            inside.append(item)
    return [item for group in (whole, starting, inside) for item in _by_popularity(data, group)]


def _spelled_like(data: Dataset, wanted: str, count: int) -> list[int]:
    names = {name for title in _titles_of(data) for name in title.names}
    nearest = difflib.get_close_matches(wanted, names, count, _LEAST_LIKENESS)
    return [item for name in nearest for item in items_called(data, name)]


def _by_popularity(data: Dataset, items: list[int]) -> list[int]:
    return sorted(items, key=lambda item: -data.item_counts[item])


@functools.lru_cache(maxsize=1)
def _titles_of(data: Dataset) -> list[_Title]:
    return [_Title(_words(title), _names(title)) for title in data.titles]


def _names(title: str) -> frozenset[str]:
    title = title.casefold()
    main = _BRACKETED.sub("", title).strip()
    in_brackets = _BRACKETED.findall(title)
    years = [part for part in in_brackets if part.isdecimal()]
    other_titles = [part for part in in_brackets if not part.isdecimal()]
    names = {" ".join(_words(title))}
    for written in (main, *other_titles):
        spoken = " ".join(_words(_with_article_in_front(written)))
        for name in (" ".join(_words(written)), spoken, _LEADING_ARTICLE.sub("", spoken)):
            names.add(name)
            names.add(" ".join([name, *years]))
    return frozenset(names - {""})


def _with_article_in_front(title: str) -> str:
    """Catalogues write "Godfather, The"."""
    article = _TRAILING_ARTICLE.search(title)
    if article is None:
        return title
    return f"{article[1]} {title[: article.start()]}{title[article.end() :]}"


def _words(text: str) -> tuple[str, ...]:
    plain = _ACCENTS_AND_APOSTROPHES.sub("", unicodedata.normalize("NFKD", text).casefold())
    # Marks are kept, as they are the vowels of many scripts.
    spaced = (letter if unicodedata.category(letter)[0] in "LNM" else " " for letter in plain)
    return tuple("".join(spaced).split())
