"""EASE and ItemKNN."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen, validators

from cfxkit import (
    Context,
    Costs,
    Dataset,
    Histories,
    InputError,
    LinearModel,
    Recommender,
    Retrainable,
    Retraining,
    Weights,
    option,
    spans,
)

_EASE_BYTES_PER_PAIR = 12
_CELLS_AT_ONCE = 1 << 23


@frozen(slots=False)
class _Linear(Recommender):
    offers = frozenset({"what-if", "influence", "gradient", "retrain"})
    takes_weights = True

    @abstractmethod
    def weights(self, train: Histories, n_items: int) -> Any: ...

    def fit(self, context: Context) -> "_Model":
        return _Model(context.data, self.weights(context.data.train, context.data.n_items), self)

    def load(self, folder: Path, data: Dataset) -> "_Model":
        return _Model(data, LinearModel.read_weights(folder, data), self)


@frozen(eq=False, slots=False)
class _Model(LinearModel, Retrainable):
    options: _Linear

    def retrained_weights(
        self, plans: Sequence[Retraining], steps: int | None, average: bool
    ) -> list[Weights]:
        """Training is in closed form, so it starts from scratch and has no steps."""
        remaining = (self.data.without_rows(plan.without) for plan in plans)
        return [self.to_arrays(self.options.weights(data.train, data.n_items)) for data in remaining]

    def with_weights(self, weights: Weights, plan: Retraining) -> LinearModel:
        return LinearModel(self.data.without_rows(plan.without), self.from_arrays(weights, self.data))


@frozen(slots=False)
class Ease(_Linear):
    """EASE: each item regressed on all the others, in closed form."""

    l2: float = option(250, "The ridge penalty.", validators.gt(0))
    max_items: int = option(
        25_000, "Refuse larger catalogues: memory grows with their square.", validators.ge(1)
    )

    def plan(self, data: Dataset) -> Costs:
        if data.n_items > self.max_items:
            raise InputError(
                f"ease would need {_EASE_BYTES_PER_PAIR * data.n_items**2 / 1e9:,.0f} GB of memory for "
                f'{data.n_items:,} items. Use recommender.use = "itemknn", which is exact too, or drop rare '
                f"items with data.k_core. recommender.max_items is {self.max_items:,}."
            )
        per_user = 3e-10 * data.n_items * len(data.train.items) / data.n_users
        return Costs(
            fit=2e-11 * data.n_items**3 + 1e-7 * data.n_items**2,
            score_user=per_user,
            influence_user=per_user + 2e-4,
        )

    def weights(self, train: Histories, n_items: int) -> Any:
        """With P the inverse of X'X + l2 I, the weight from i to j is -P[i, j] / P[j, j], or 0 if i = j."""
        from scipy import linalg

        seen = train.matrix(n_items, weighted=True)
        gram = np.empty((n_items, n_items))
        by_item = seen.T.tocsr()
        for span in spans(n_items, _CELLS_AT_ONCE // n_items):
            gram[span] = (by_item[span] @ seen).toarray()
        gram.flat[:: n_items + 1] += self.l2
        # The transpose is the same matrix in LAPACK's order, so it is inverted in place.
        factor, failed = linalg.lapack.dpotrf(gram.T, overwrite_a=True)
        if failed:
            raise InputError("recommender.l2 is too small for this data. Raise it.")
        half = linalg.lapack.dpotri(factor, overwrite_c=True)[0]
        weights = np.empty(gram.shape, np.float32)
        for span in spans(n_items, _CELLS_AT_ONCE // n_items):
            weights[span] = (half[span] + half[:, span].T) / -half.diagonal()
        np.fill_diagonal(weights, 0)
        return weights


@frozen(slots=False)
class ItemKnn(_Linear):
    """Each item of the history votes for its nearest neighbours, by the cosine of their users."""

    neighbours: int = option(100, "How many each item has.", validators.ge(1))

    def plan(self, data: Dataset) -> Costs:
        return Costs(
            fit=1 + 3e-9 * float(np.square(data.train.lengths).sum()), score_user=1e-4, influence_user=5e-4
        )

    def weights(self, train: Histories, n_items: int) -> Any:
        from implicit.nearest_neighbours import all_pairs_knn
        from scipy import sparse

        seen = train.matrix(n_items, weighted=True).astype(float)
        seen.data *= np.bincount(seen.indices, seen.data**2, n_items)[seen.indices] ** -0.5
        # An item is its own nearest neighbour, hence one more.
        nearest = all_pairs_knn(
            sparse.csr_matrix(seen), min(self.neighbours + 1, n_items), show_progress=False
        )
        nearest.data[nearest.row == nearest.col] = 0
        weights = sparse.csr_array(nearest, dtype=np.float32)
        weights.eliminate_zeros()
        return weights
