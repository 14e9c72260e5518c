"""A trained NeuMF."""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from attrs import frozen

from cfxkit import MODEL_FILE, Advance, Dataset, Retraining
from cfxkit.embedding import EmbeddingModel, spread
from cfxkit_recbole.descent import Descent, Feed, Recipe
from cfxkit_recbole.network import Network
from cfxkit_recbole.neumf import NeuMF
from cfxkit_recbole.storage import read_state, write_state

# A stack should be wide enough to share the overhead of a step, and narrow enough for the processor's cache.
_ROWS_PER_STEP = 32768
_COPIES_PER_STACK = (4, 16)


@frozen(eq=False, slots=False)
class NeuMFModel(EmbeddingModel):
    network: Network
    options: NeuMF

    @classmethod
    def of(cls, network: Network, options: NeuMF, data: Dataset) -> "NeuMFModel":
        return cls(network, Recipe.of(options, data).objective, data, network, options)

    @classmethod
    def read(cls, path: Path, options: NeuMF, data: Dataset) -> "NeuMFModel":
        state = {name: torch.from_numpy(array) for name, array in read_state(path, options, data).items()}
        return cls.of(Network.from_state(state), options, data)

    def retrain(
        self, plans: Sequence[Retraining], steps: int | None, average: bool, advance: Advance
    ) -> list[EmbeddingModel]:
        recipe, steps = Recipe.of(self.options, self.data), steps or self.options.retrain_steps_for(self.data)
        feed = Feed(self.data.train, self.data.n_items, recipe)

        def train(stack: list[int]) -> list[Network]:
            kept = np.ones((len(stack), len(self.data.train.items)), bool)
            for copy, at in enumerate(stack):
                kept[copy, plans[at].without] = False
            descent = Descent(self.network, recipe, feed, kept, [plans[at].seed for at in stack])
            networks = descent.advance(steps, averaged=steps // 2 if average else 0)
            advance(len(stack))
            return networks

        stacks = _stacks(plans, recipe.batch_size)
        networks = dict(zip(chain(*stacks), chain(*spread(train, stacks)), strict=True))
        return [EmbeddingModel(networks[at], self.objective, self.data) for at in range(len(plans))]

    def save(self, folder: Path) -> None:
        state = {name: tensor.numpy() for name, tensor in self.network.to_state().items()}
        write_state(folder / MODEL_FILE, state, self.options, self.data)


def _stacks(plans: Sequence[Retraining], batch_size: int) -> list[list[int]]:
    """Positions of plans, with equal seeds together, in an even number of stacks so that no core idles."""
    width = np.clip(_ROWS_PER_STEP // batch_size, *_COPIES_PER_STACK)
    by_seed = np.argsort([plan.seed for plan in plans], kind="stable")
    return [
        stack.tolist()
        for stack in np.array_split(by_seed, 2 * math.ceil(len(plans) / width / 2))
        if len(stack)
    ]
