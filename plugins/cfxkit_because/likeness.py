"""Whether two items are visibly alike: in their titles, as in a series, or in genres and the like."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cfxkit import Dataset, Indices, Mask

_LEAST_COSINE = 0.25
_COMMONEST_WORD = 0.6
"""A word that more than this share of the items have says nothing."""


def are_alike(data: Dataset, first: Indices, second: Indices) -> Mask | None:
    """For each pair of items; None where the items have no text to tell by."""
    if not _word_vectors(data):
        return None
    alike = np.zeros(first.size, bool)
    for words in _word_vectors(data):
        cosines = words[first.ravel()].multiply(words[second.ravel()]).sum(1)
        alike |= np.asarray(cosines).ravel() >= _LEAST_COSINE
    return alike.reshape(first.shape)


@functools.lru_cache(maxsize=2)
def _word_vectors(data: Dataset) -> list[Any]:
    vectors = map(_tf_idf, (data.titles, data.descriptions))
    return [words for words in vectors if words is not None]


def _tf_idf(texts: Sequence[str]) -> Any:
    if not any(texts):
        return None
    from sklearn.feature_extraction.text import TfidfVectorizer

    try:
        return TfidfVectorizer(binary=True, stop_words="english", max_df=_COMMONEST_WORD).fit_transform(texts)
    except ValueError:  # no word is left
        return None
