"""Plain retraining: RecBole's module, autograd and torch's Adam, one model at a time."""

import numpy as np
import torch
from attrs import frozen

from cfxkit import Retrainable
from cfxkit.embedding import EmbeddingModel
from cfxkit_recbole.compat import build_neumf
from cfxkit_recbole.neumf.network import Network


@frozen
class PlainLoop(Retrainable):
    """The `retrain` capability for a NeuMF on ratings. Every retraining draws batches of its own."""

    model: EmbeddingModel

    stack_width = 24

    def score(self, users):
        return self.model.score(users)

    def with_weights(self, weights, plan):
        return self.model.with_weights(weights, plan)

    def retrained_weights(self, plans, steps, average):
        # Weight decay leaves denormal numbers, which would slow this loop several times over.
        torch.set_flush_denormal(True)
        return [self._retrain(plan, steps, number) for number, plan in enumerate(plans)]

    def _retrain(self, plan, steps, number):
        data = self.model.data
        options = self.model.options
        module = build_neumf(data.n_users, data.n_items, options.embedding, options.hidden, seed=0)
        module.load_state_dict(self.model.network.to_state())
        groups = [
            {
                "params": [p for p in module.parameters() if p.ndim > 1],
                "weight_decay": options.decay_for(data),
            },
            {"params": [p for p in module.parameters() if p.ndim == 1]},
        ]
        optimiser = torch.optim.Adam(groups, lr=options.learning_rate, fused=True)
        users, items, ratings = (
            torch.from_numpy(np.delete(column, plan.without))
            for column in (data.train.users + 1, data.train.items + 1, data.train.ratings)
        )
        generator = torch.Generator().manual_seed(plan.seed + number)
        batches = []
        for _ in range(steps):
            if not batches:
                order = torch.randperm(len(users), generator=generator)
                batches = list(order.tensor_split(round(len(order) / options.batch_size)))
            rows = batches.pop()
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(module(users[rows], items[rows]), ratings[rows]).backward()
            optimiser.step()
        return Network.from_state(module.state_dict()).to_arrays()
