"""How well each candidate fits its user, by evidence that the selector's network is too small to learn."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cfxkit import Context, Dataset, Floats, Slate, spans
from cfxkit_causalx.options import CausalXOptions
from cfxkit_causalx.profiles import item_profiles

_POPULARITY_DAMPING = 0.3
_CELLS_AT_ONCE = 1 << 22


def guidance(options: CausalXOptions, slates: Sequence[Slate], context: Context) -> list[Floats]:
    """By user and candidate, the weighted sum of each kind of evidence, standardised over the candidates."""
    kinds = [(options.recommender_weight, [slate.scores for slate in slates])]
    if options.neighbour_weight:
        kinds.append((options.neighbour_weight, neighbour_scores(slates, context.data)))
    if options.content_weight:
        kinds.append((options.content_weight, content_scores(slates, context)))
    return [
        np.sum([weight * _standardised(scores[at]) for weight, scores in kinds], 0)
        for at in range(len(slates))
    ]


def neighbour_scores(slates: Sequence[Slate], data: Dataset) -> list[Floats]:
    """The chance that a walk from the history, through a user who shares an item, ends at the candidate."""
    train = data.train
    counts = np.maximum(data.item_counts, 1)

    def weighted(values: Floats) -> "sparse.csr_array[np.float32]":
        return sparse.csr_array(
            (values.astype(np.float32), train.items, train.offsets), (data.n_users, data.n_items)
        )

    to_users = weighted(1 / counts[train.items])
    to_items = weighted(1 / train.lengths[train.users]).T.tocsr()
    scores: list[Floats] = []
    for span in spans(len(slates), _CELLS_AT_ONCE // max(data.n_users, data.n_items)):
        histories = np.zeros((data.n_items, span.stop - span.start), np.float32)
        for at, slate in enumerate(slates[span]):
            histories[slate.history, at] = 1
        reached = (to_items @ (to_users @ histories)).T
        scores += [
            chances[slate.candidates] / counts[slate.candidates] ** _POPULARITY_DAMPING
            for chances, slate in zip(reached, slates[span], strict=True)
        ]
    return scores


def content_scores(slates: Sequence[Slate], context: Context) -> list[Floats]:
    items = np.unique(
        np.concatenate([part for slate in slates for part in (slate.history, slate.candidates)])
    )
    meaning = item_profiles(context.reasons, context.data).meaning(items)
    return [
        meaning[items.searchsorted(slate.candidates)] @ meaning[items.searchsorted(slate.history)].sum(0)
        for slate in slates
    ]


def _standardised(scores: Floats) -> Floats:
    scores = scores.astype(float)
    return (scores - float(scores.mean())) / (float(scores.std()) or 1)
