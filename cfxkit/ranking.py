"""A model's best unseen items."""

import numpy as np

from cfxkit.arrays import Floats, Indices, spans
from cfxkit.data.dataset import Dataset
from cfxkit.errors import ComponentError
from cfxkit.protocols import Scores

SCORES_AT_ONCE = 1 << 22
# Deep enough for most generators, so that the methods of a run share one pass over the catalogue.
_LEAST_DEPTH = 5


class Rankings:
    """Remembers each user's top items."""

    def __init__(self, model: Scores, data: Dataset, depth: int = 0) -> None:
        self._model, self._data, self._depth = model, data, max(depth, _LEAST_DEPTH)
        self._known: dict[int, tuple[Indices, Floats]] = {}

    def top(self, users: Indices, depth: int) -> list[tuple[Indices, Floats]]:
        """By user, up to `depth` unseen items, best first, and their scores."""
        if depth > self._depth:
            self._depth, self._known = depth, {}
        missing = np.array([user for user in users.tolist() if user not in self._known], np.int64)
        for span in spans(len(missing), SCORES_AT_ONCE // self._data.n_items):
            batch = missing[span]
            items, scores = best_unseen(self._model.score(batch), batch, self._data, self._depth)
            counts = (scores > -np.inf).sum(1).tolist()
            for user, row, values, count in zip(batch.tolist(), items, scores, counts, strict=True):
                self._known[user] = row[:count], values[:count]
        return [
            (items[:depth], scores[:depth]) for items, scores in map(self._known.__getitem__, users.tolist())
        ]


def best_unseen(scores: Floats, users: Indices, data: Dataset, depth: int) -> tuple[Indices, Floats]:
    """[users, depth] items and scores, best first; ties go to the lower index; -inf where none is left."""
    if scores.shape != (len(users), data.n_items) or np.isnan(scores.max()):
        raise ComponentError("The recommender must give every user a number for every item.")
    scores = scores.astype(np.result_type(scores, np.float32))
    rows, owners = data.train.rows(users)
    scores[owners, data.train.items[rows]] = -np.inf
    everyone, depth = np.arange(len(users)), min(depth, data.n_items)
    items, values = np.empty((len(users), depth), np.int64), np.empty((len(users), depth), scores.dtype)
    # Repeated argmax is vectorised, so it beats a partition at the depths in use, and its ties are defined.
    for span in spans(len(users), (1 << 16) // data.n_items):
        block, at = scores[span], everyone[: span.stop - span.start]
        for rank in range(depth):
            items[span, rank] = best = block.argmax(1)
            values[span, rank], block[at, best] = block[at, best], -np.inf
    return items, values


def score_items(model: Scores, users: Indices, items: Indices, n_items: int) -> Floats:
    """[users, n] scores of chosen items, by the model's shortcut where it has one."""
    if hasattr(model, "score_items"):
        return np.asarray(model.score_items(users, items))
    scores = np.empty(items.shape)
    for span in spans(len(users), SCORES_AT_ONCE // n_items):
        scores[span] = np.take_along_axis(model.score(users[span]), items[span], 1)
    return scores
