"""From importance scores to counterfactuals."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from attrs import frozen, validators

from cfxkit.arrays import Floats
from cfxkit.config.options import option
from cfxkit.context import Context
from cfxkit.protocols import Capability
from cfxkit.records import Proposal, Query
from cfxkit.what_if.probe import Probe

_FIRST_BLOCK = 8


@frozen(kw_only=True, slots=False)
class ImportanceExplainer(ABC):
    """A generator that removes items from the most important on, until the recommendation really changes."""

    max_size: int | None = option(None, "The most items in a set.", validators.ge(1))
    needs: ClassVar[frozenset[Capability]] = frozenset({"what-if"})

    @abstractmethod
    def importance(self, queries: Sequence[Query], context: Context) -> Sequence[Floats]:
        """By user, how much each item of the history speaks for the recommendation."""

    def generate(self, queries: Sequence[Query], context: Context) -> list[Proposal]:
        scores = self.importance(queries, context)
        return [
            self._shortest_prefix(context.probe(query), own)
            for query, own in zip(queries, scores, strict=True)
        ]

    def _shortest_prefix(self, probe: Probe, importance: Floats) -> Proposal:
        if np.shape(importance) != probe.query.history.shape or not np.isfinite(importance).all():
            raise ValueError("it must give a finite importance for each item of the history")
        order, saved = np.argsort(-importance, kind="stable"), tuple(importance.tolist())
        order = order[probe.query.removable[order]]
        tried, most = 0, min(len(order), self.max_size or len(order))
        # Removing more can undo a flip, so no size is skipped.
        while tried < most:
            sizes = np.arange(tried, min(most, max(_FIRST_BLOCK, 2 * tried))) + 1
            kept = probe.without_prefixes(order, sizes)
            flips, tried = probe.flips(kept), int(sizes[-1])
            if (flipped := flips.margins > 0).any():
                at = flipped.argmax()
                return Proposal((probe.candidate(kept[at], flips.rivals[at]),), importance=saved)
        return Proposal(exhausted=most < len(order), importance=saved)
