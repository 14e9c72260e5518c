"""Exact experiments on one user's history. L is its length, and n a number of edits."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask, spans
from cfxkit.components.records import Candidate, Query
from cfxkit.data.eligibility import Eligibility
from cfxkit.models.edits import Edit, EditableHistory
from cfxkit.models.ranking import ROUNDING, SCORES_AT_ONCE, tied


@frozen(eq=False)
class Flips:
    margins: Floats
    """[n] by how much the rival beats the recommendation; above 0 only for a clear win of its own."""
    rivals: Indices
    """[n] the best eligible item besides the recommendation."""


@frozen(eq=False)
class Probe:
    query: Query
    _history: EditableHistory
    _eligibility: Eligibility

    def scores(self, kept: Mask, with_above: bool = False) -> Floats:
        """[n, all items] with only the items marked in `kept` [n, L], and -inf for those that play no part.

        These are the whole history, what the rules exclude and, unless `with_above`, the query's `above`.
        """
        return self._masked(self._history.scores(kept), with_above)

    def after(self, edits: Sequence[Edit], with_above: bool = False) -> Floats:
        """As `scores`, for edits that may add items too. An added item counts as seen."""
        scores = self._masked(self._history.after(edits), with_above)
        for row, edit in zip(scores, edits, strict=True):
            row[list(edit.added)] = -np.inf
        return scores

    def own_scores(self, kept: Mask) -> Floats:
        """[n] the recommendation's."""
        parts = [self.scores(kept[span])[:, self.query.recommended] for span in self._spans(kept)]
        return np.concatenate(parts).astype(float)

    def flips(self, kept: Mask, wanted: int | None = None) -> Flips:
        """`wanted` is an item that must do the overtaking, whether or not it comes first."""
        margins = np.empty(len(kept))
        rivals = np.empty(len(kept), np.int64)
        for span in self._spans(kept):
            margins[span], rivals[span] = self._margins(self.scores(kept[span]), wanted)
        return Flips(margins, rivals)

    def slopes(self, items: Indices, kept: Mask | None = None) -> Floats:
        """[items, L]: score minus score without each item, perhaps estimated, with only `kept` [L] left."""
        return self._history.slopes(items, kept).astype(float)

    def leave_one_out(self, items: Indices) -> Floats:
        """As `slopes`, but always by scoring each edit."""
        return self._history.leave_one_out(items)

    def without_prefixes(self, order: Indices, sizes: Indices) -> Mask:
        """[sizes, L]: what is kept once that many of the positions in `order` are removed."""
        places = np.full(len(self.query.history), len(self.query.history))
        places[order] = np.arange(len(order))
        return places >= sizes[:, None]

    def candidate(self, kept: Mask, first: int, wanted: int | None = None) -> Candidate:
        """For an edit [L] that flips, and after which `first` is the best item."""
        replacement = int(first if wanted is None else wanted)
        removed = self.query.history[~kept].tolist()
        return Candidate(removed, replacement, "exact", holds=True, comes_first=bool(replacement == first))

    def _spans(self, kept: Mask) -> list[slice]:
        return list(spans(len(kept), SCORES_AT_ONCE // self._eligibility.data.n_items))

    def _masked(self, scores: Floats, with_above: bool) -> Floats:
        scores = scores.astype(np.result_type(scores, np.float32))
        scores[:, self._eligibility.barred(self.query.user)] = -np.inf
        if len(self.query.above) and not with_above:
            scores[:, self.query.above] = -np.inf
        return scores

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
