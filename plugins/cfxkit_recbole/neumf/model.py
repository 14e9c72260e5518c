"""A trained NeuMF."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from attrs import frozen

from cfxkit import MODEL_FILE, Dataset, Retrainable, Retraining, Weights
from cfxkit.embedding import CrossEntropy, EmbeddingModel, spread
from cfxkit_recbole.neumf.descent import Descent, Feed, Recipe
from cfxkit_recbole.neumf.network import Network
from cfxkit_recbole.neumf.options import NeuMFOptions
from cfxkit_recbole.neumf.refitting import ExpectedLoss
from cfxkit_recbole.neumf.storage import Stored, read_state, write_state

# A stack should be wide enough to share the overhead of a step, and narrow enough for the processor's cache.
_ROWS_PER_STEP = 32768
_COPIES_PER_STACK = (4, 16)


@frozen(eq=False, slots=False)
class NeuMFModel(EmbeddingModel, Retrainable):
    network: Network
    options: NeuMFOptions
    refitted: bool
    """Whether training ended with a refit. A retraining must end the same way, or its placebo would drift."""

    @classmethod
    def of(
        cls, network: Network, options: NeuMFOptions, data: Dataset, refitted: bool = False
    ) -> "NeuMFModel":
        return cls(network, Recipe.of(options, data).objective, data, network, options, refitted)

    @classmethod
    def read(cls, path: Path, options: NeuMFOptions, data: Dataset) -> "NeuMFModel":
        stored = read_state(path, options, data)
        return cls.of(Network.from_arrays(stored.state), options, data, stored.refitted)

    @property
    def stack_width(self) -> int:
        return int(np.clip(_ROWS_PER_STEP // self._recipe.batch_size, *_COPIES_PER_STACK))

    @property
    def retrains_on_threads(self) -> bool:
        return True

    def retrained_weights(
        self, plans: Sequence[Retraining], steps: int | None, average: bool
    ) -> list[Weights]:
        total = steps or self.options.retrain_steps_for(self.data)
        device = plans[0].device
        kept = np.ones((len(plans), len(self.data.train.items)), bool)
        for kept_rows, plan in zip(kept, plans, strict=True):
            kept_rows[plan.without] = False

        def train(seeds: list[int]) -> list[Network]:
            descent = Descent(self.network, self._recipe, self._feed, kept, seeds, device)
            networks = descent.advance(total, averaged=total // 2 if average else 0)
            if not self.refitted or not isinstance(self.objective, CrossEntropy):
                return networks
            return [
                ExpectedLoss(self.data, self.objective, kept_rows, device).refit(network)
                for network, kept_rows in zip(networks, kept, strict=True)
            ]

        return [network.to_arrays() for network in spread(train, [[plan.seed for plan in plans]])[0]]

    def with_weights(self, weights: Weights, plan: Retraining) -> EmbeddingModel:
        return EmbeddingModel(Network.from_arrays(weights), self.objective, self.data)

    @cached_property
    def _recipe(self) -> Recipe:
        return Recipe.of(self.options, self.data)

    @cached_property
    def _feed(self) -> Feed:
        return Feed(self.data.train, self.data.n_items, self._recipe)

    def save(self, folder: Path) -> None:
        stored = Stored(self.network.to_arrays(), self.refitted)
        write_state(folder / MODEL_FILE, stored, self.options, self.data)
