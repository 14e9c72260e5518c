"""The `als` component."""

from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from cfxkit import Context, Costs, Dataset, Recommender
from cfxkit_als.options import RETRAINING_ITERATIONS, AlsOptions

if TYPE_CHECKING:
    from cfxkit_als.model import AlsModel


@frozen
class Als(AlsOptions, Recommender):
    """Matrix factorisation of implicit feedback by alternating least squares."""

    offers = frozenset({"influence", "refit", "retrain"})

    def plan(self, data: Dataset) -> Costs:
        iteration = 5e-3 + 5e-9 * self.factors * (
            len(data.train.items) + self.factors * (data.n_users + data.n_items)
        )
        influence = 1e-4 + 1e-10 * self.factors**2 * data.n_items
        return Costs(2 + self.iterations * iteration, 2e-5, influence, iteration, RETRAINING_ITERATIONS)

    def fit(self, context: Context) -> "AlsModel":
        from cfxkit_als.model import AlsModel, alternate

        return AlsModel.of(alternate(self, context.data, self.iterations, context.seed), self, context.data)

    def load(self, folder: Path, data: Dataset) -> "AlsModel":
        from cfxkit_als.model import AlsModel

        return AlsModel.read(folder, self, data)
