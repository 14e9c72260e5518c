"""LXR's network and its training (Barkan et al., WWW 2024). B is a batch of users, and I all items."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cfxkit import Context, Floats, Indices, Query
from cfxkit.embedding import seeded, spread, stop_if_cancelled
from cfxkit_explainers.lxr import Lxr

_USERS_PER_STEP = 64


class Marker(nn.Module):
    def __init__(self, n_items: int, width: int) -> None:
        super().__init__()
        self.history, self.target = nn.Linear(n_items, width), nn.Embedding(n_items, width)
        self.rest = nn.Sequential(
            nn.Tanh(), nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, n_items)
        )

    def forward(self, seen: Tensor, targets: Tensor) -> Tensor:
        """Logits [B, I] of each item being marked."""
        logits: Tensor = self.rest(
            torch.cat([self.history(nn.functional.normalize(seen)), self.target(targets)], -1)
        )
        return logits


def explain(options: Lxr, queries: Sequence[Query], context: Context) -> list[Floats]:
    with seeded(context.seed):
        marker = Marker(context.data.n_items, options.hidden)
    spread(partial(_train, options, context), [marker])

    def marks(query: Query) -> Floats:
        seen = _seen([query.history], context)
        logits: Floats = marker(seen, torch.tensor([query.recommended]))[0, query.history].numpy()
        return logits

    return spread(marks, queries)


def _train(options: Lxr, context: Context, marker: Marker) -> None:
    """On users of the whole log, so that the network does not depend on who is asked about."""
    data, rng = context.data, context.rng("batches")
    optimiser = torch.optim.Adam(marker.parameters(), options.learning_rate, fused=True)
    users = np.flatnonzero(data.train.lengths < data.n_items)
    for _ in range(options.steps):
        stop_if_cancelled()
        seen = _seen([data.train.of(user) for user in rng.choice(users, _USERS_PER_STEP)], context)
        scores = context.soft_scores(seen)
        targets = scores.masked_fill(seen > 0, -torch.inf).argmax(1)
        with torch.set_grad_enabled(True):
            marked = marker(seen, targets).sigmoid() * seen
            # In standard deviations, so that the same weights suit any model's scale.
            with_part, without = (
                context.soft_scores(part).gather(1, targets[:, None])[:, 0] / scores.std(1).clamp(min=1e-6)
                for part in (marked, seen - marked)
            )
            loss = options.negative_weight * without - options.positive_weight * with_part
            optimiser.zero_grad()
            torch.autograd.backward((loss + options.sparsity * marked.sum(1) / seen.sum(1)).mean())
        optimiser.step()


def _seen(histories: Sequence[Indices], context: Context) -> Tensor:
    seen = torch.zeros(len(histories), context.data.n_items)
    for row, history in zip(seen, histories, strict=True):
        row[history] = 1
    return seen
