"""From what a source gives to a pool of candidate reasons."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.errors import InputError
from cfxkit.components.bases import ReasonSource
from cfxkit.components.pool import NOISE, ReasonPool
from cfxkit.components.records import Given

if TYPE_CHECKING:
    from cfxkit.components.context import Context

_MOST_SENTENCES = 500_000
_LONGEST_SENTENCE = 1000


def gather(given: Sequence[Given], source: ReasonSource, context: "Context") -> ReasonPool:
    data = context.data
    pairs = np.array([(entry.user, entry.item) for entry in given], np.int64).reshape(-1, 2)
    rows = data.train.find(pairs[:, 0], pairs[:, 1]).tolist()
    distinct = {
        (row, " ".join(words.split()))
        for row, entry in zip(rows, given, strict=True)
        for words in entry.sentences
        if row >= 0 and words.strip()
    }
    # Sorted, so that the order of a file's lines changes nothing.
    mentions = sorted(distinct)
    errors = [entry.error for entry in given if entry.error]
    if not mentions:
        cause = f" The first failure: {errors[0]}." if errors else ""
        raise InputError(
            f"None of the {len(given):,} entries gives a reason for a training interaction.{cause}"
        )
    sentences = sorted({sentence for _, sentence in mentions})
    _check_size(sentences)
    index = {sentence: at for at, sentence in enumerate(sentences)}
    said = np.array([index[sentence] for _, sentence in mentions])
    vectors = context.embed(sentences, source.embedder)
    counts = np.bincount(said)
    with context.progress.task("  clustering"):
        labels = cluster(vectors, counts, source.dimensions, source.smallest_cluster)
    representatives, centres = _representatives(vectors, counts, labels)
    return ReasonPool(
        sentences=sentences,
        embedder=source.embedder,
        failures=len(errors),
        rows=np.array([row for row, _ in mentions]),
        said=said,
        labels=labels,
        representatives=representatives,
        vectors=centres,
    )


def cluster(vectors: Floats, counts: Indices, dimensions: int, smallest: int) -> Indices:
    """Each sentence's cluster, or NOISE. Where nothing clusters, each sentence is a reason of its own."""
    from hdbscan import HDBSCAN
    from sklearn.decomposition import PCA

    # `smallest` copies already make a cluster by themselves, so more would only cost time.
    copies = np.minimum(counts, smallest)
    if len(vectors) <= smallest:
        return np.arange(len(vectors))
    reduced = PCA(min(dimensions, *vectors.shape), svd_solver="covariance_eigh").fit_transform(
        vectors.astype(float)
    )
    # hdbscan counts a point's neighbours without the point itself.
    found = HDBSCAN(smallest, min_samples=smallest - 1, core_dist_n_jobs=1).fit_predict(
        reduced.repeat(copies, 0)
    )
    labels: Indices = np.maximum.reduceat(found, copies.cumsum() - copies).astype(np.int64)
    if labels.max() == NOISE:
        return np.arange(len(vectors))
    labels[labels != NOISE] = np.unique(labels[labels != NOISE], return_inverse=True)[1]
    return labels


def _representatives(vectors: Floats, counts: Indices, labels: Indices) -> tuple[Indices, Floats]:
    """By cluster, the sentence nearest to its centre, and that centre."""
    members = np.flatnonzero(labels != NOISE)
    centres = np.zeros((labels.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(centres, labels[members], vectors[members] * counts[members, None].astype(np.float32))
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    nearness = np.einsum("sd,sd->s", vectors[members], centres[labels[members]])
    ordered = members[np.argsort(-nearness.round(5), kind="stable")]
    return ordered[np.unique(labels[ordered], return_index=True)[1]], centres


def _check_size(sentences: Sequence[str]) -> None:
    if len(sentences) > _MOST_SENTENCES:
        raise InputError(
            f"{len(sentences):,} distinct reasons are over the limit of {_MOST_SENTENCES:,}. Use a sample."
        )
    longest = max(sentences, key=len)
    if len(longest) > _LONGEST_SENTENCE:
        raise InputError(
            f"A reason may have {_LONGEST_SENTENCE:,} characters, but this has more: {longest:.60}..."
        )
