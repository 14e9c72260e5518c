"""Explainers that fit nothing."""

from collections.abc import Sequence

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

    batch_users = 2048

    def importance(self, queries: Sequence[Query], context: Context) -> list[Floats]:
        data = context.data
        seen = data.train.matrix(data.n_items)
        norms = np.sqrt(np.maximum(data.item_counts, 1))
        cosines = {}
        current = -1
        shared = np.empty(0)
        # Many users share a recommendation, whose overlaps are then counted once.
        for query in sorted(queries, key=lambda query: query.recommended):
            if query.recommended != current:
                current = query.recommended
                shared = seen[data.train_by_item.of(current)].sum(0) / norms / norms[current]
            cosines[query.key] = shared[query.history]
        return [cosines[query.key] for query in queries]
