"""Exact experiments on one user's history. L is its length, and n a number of edits."""

import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask, spans
from cfxkit.components.records import Candidate, Query
from cfxkit.models.capabilities import WhatIf
from cfxkit.models.history import leave_one_out
from cfxkit.models.ranking import ROUNDING, SCORES_AT_ONCE, tied


@frozen(eq=False)
class Flips:
    margins: Floats
    """[n] by how much the rival beats the recommendation; above 0 only for a clear win of its own."""
    rivals: Indices
    """[n] the best unseen item besides the recommendation."""


@frozen(eq=False)
class Probe:
    query: Query
    _model: WhatIf
    _n_items: int

    def scores(self, kept: Mask) -> Floats:
        """[n, all items] with only the items marked in `kept` [n, L]. The whole history counts as seen."""
        scores = np.asarray(self._model.what_if(self.query.history, kept))
        scores = scores.astype(np.result_type(scores, np.float32))
        scores[:, self.query.history] = scores[:, self.query.above] = -np.inf
        return scores

    def own_scores(self, kept: Mask) -> Floats:
        """[n] the recommendation's."""
        parts = spans(len(kept), SCORES_AT_ONCE // self._n_items)
        return np.concatenate([self.scores(kept[span])[:, self.query.recommended] for span in parts]).astype(
            float
        )

    def flips(self, kept: Mask, wanted: int | None = None) -> Flips:
        """`wanted` is an item that must do the overtaking, whether or not it comes first."""
        margins, rivals = np.empty(len(kept)), np.empty(len(kept), np.int64)
        for span in spans(len(kept), SCORES_AT_ONCE // self._n_items):
            margins[span], rivals[span] = self._margins(self.scores(kept[span]), wanted)
        return Flips(margins, rivals)

    def _margins(self, scores: Floats, wanted: int | None) -> tuple[Floats, Indices]:
        rows = np.arange(len(scores))
        recommended = scores[:, self.query.recommended].astype(float)
        scores[:, self.query.recommended] = -np.inf
        rivals = scores.argmax(1)
        best = scores[rows, rivals]
        overtaker = best if wanted is None else scores[:, wanted].copy()
        scale = np.maximum(np.abs(recommended), abs(self.query.scores[0]))
        margins = overtaker - recommended - ROUNDING * scale
        if (margins > 0).any():
            # An item that shares first place is no replacement: only the catalogue's order picks it.
            scores[rows, rivals] = -np.inf
            shares_first = tied(best, scores.max(1), scale) & tied(best, overtaker, scale)
            margins = np.where(shares_first, np.minimum(margins, 0), margins)
        return margins, rivals

    def slopes(self, items: Indices, kept: Mask | None = None) -> Floats:
        """[items, L]: score minus score without each item, perhaps estimated, with only `kept` [L] left."""
        kept = np.ones(len(self.query.history), bool) if kept is None else kept
        slopes, left = np.zeros((len(items), len(kept))), self.query.history[kept]
        shortcut = getattr(self._model, "slopes", None)
        slopes[:, kept] = shortcut(left, items) if shortcut else self.leave_one_out(items, left)
        return slopes

    def leave_one_out(self, items: Indices, history: Indices | None = None) -> Floats:
        """As `slopes`, but always by scoring each edit."""
        return leave_one_out(
            self._model, self.query.history if history is None else history, items, self._n_items
        )

    def without_prefixes(self, order: Indices, sizes: Indices) -> Mask:
        """[sizes, L]: what is kept once that many of the positions in `order` are removed."""
        places = np.full(len(self.query.history), len(self.query.history))
        places[order] = np.arange(len(order))
        return places >= sizes[:, None]

    def candidate(self, kept: Mask, first: int, wanted: int | None = None) -> Candidate:
        """For an edit [L] that flips, and after which `first` is the best item."""
        replacement = int(first if wanted is None else wanted)
        comes_first = replacement == first and not len(self.query.above)
        return Candidate(
            tuple(self.query.history[~kept].tolist()), replacement, "exact", True, bool(comes_first)
        )
