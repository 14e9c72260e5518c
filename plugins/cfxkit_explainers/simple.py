"""Explainers that fit nothing."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from attrs import frozen

from cfxkit import Context, Floats, ImportanceExplainer, Query, per_user


@frozen(kw_only=True, slots=False)
class LeaveOneOut(ImportanceExplainer):
    """How far the recommendation's score falls without each item alone."""

    @per_user
    def importance(self, query: Query, context: Context) -> Floats:
        drops: Floats = context.probe(query).leave_one_out(query.ranking[:1])[0]
        return drops


@frozen(kw_only=True, slots=False)
class Cosine(ImportanceExplainer):
    """The cosine between each item's users and the recommendation's."""

    batch_users: ClassVar[int] = 2048

    def importance(self, queries: Sequence[Query], context: Context) -> list[Floats]:
        data, cosines = context.data, {}
        seen, norms = data.train.matrix(data.n_items), np.sqrt(np.maximum(data.item_counts, 1))
        current, shared = -1, np.empty(0)
        # Many users share a recommendation, whose overlaps are then counted once.
        for query in sorted(queries, key=lambda query: query.recommended):
            if query.recommended != current:
                current = query.recommended
                shared = seen[data.train_by_item.of(current)].sum(0) / norms / norms[current]
            cosines[query.user] = shared[query.history]
        return [cosines[query.user] for query in queries]
