"""The `als` component."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen, validators

from cfxkit import Capability, Context, Costs, Dataset, option

if TYPE_CHECKING:
    from cfxkit_als.model import AlsModel

RETRAINING_ITERATIONS = 2


@frozen
class Als:
    """Matrix factorisation of implicit feedback by alternating least squares."""

    factors: int = option(32, "Width of the vectors.", validators.ge(1), validators.le(1024))
    regularization: float = option(10, "The ridge penalty.", validators.gt(0))
    alpha: float = option(2, "An interaction's weight, where an unseen item's is 1.", validators.gt(0))
    iterations: int = option(15, "Rounds of solving for users and then items.", validators.ge(1))

    offers: ClassVar[frozenset[Capability]] = frozenset({"influence", "refit", "retrain"})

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
