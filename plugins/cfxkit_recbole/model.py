"""A trained NeuMF."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from attrs import frozen

from cfxkit import Advance, Dataset, Retraining, spans
from cfxkit.embedding import EmbeddingModel, spread
from cfxkit_recbole.descent import Descent, Feed, Recipe
from cfxkit_recbole.network import Network
from cfxkit_recbole.neumf import NeuMF
from cfxkit_recbole.storage import read_state, write_state

FILE_NAME = "model.safetensors"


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
            descent = Descent(self.network, recipe, feed, kept, plans[stack[0]].seed)
            networks = descent.advance(steps, averaged=steps // 2 if average else 0)
            advance(len(stack))
            return networks

        stacks = _stacks(plans)
        networks = dict(zip(chain(*stacks), chain(*spread(train, stacks)), strict=True))
        return [EmbeddingModel(networks[at], self.objective, self.data) for at in range(len(plans))]

    def save(self, folder: Path) -> None:
        state = {name: tensor.numpy() for name, tensor in self.network.to_state().items()}
        write_state(folder / FILE_NAME, state, self.options, self.data)


def _stacks(plans: Sequence[Retraining]) -> list[list[int]]:
    """Positions of plans that can learn side by side, because they have the same seed."""
    by_seed = defaultdict(list)
    for at, plan in enumerate(plans):
        by_seed[plan.seed].append(at)
    # Wider stacks are a little faster, but only where there are enough of them to keep the cores busy.
    width = 8 if len(plans) >= 48 else 4
    return [same[span] for same in by_seed.values() for span in spans(len(same), width)]
