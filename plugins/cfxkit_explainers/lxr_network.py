"""LXR's network and its training (Barkan et al., WWW 2024). B is a batch of users, and I all items."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from cfxkit import Context, Floats, Indices, Query
from cfxkit.embedding import seeded, spread, stop_if_cancelled

_USERS_PER_STEP = 64


class Marker(nn.Module):
    def __init__(self, n_items: int, width: int) -> None:
        super().__init__()
        self.history = nn.Linear(n_items, width)
        self.target = nn.Embedding(n_items, width)
        self.rest = nn.Sequential(
            nn.Tanh(), nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, n_items)
        )

    def forward(self, seen: Tensor, targets: Tensor) -> Tensor:
        """Logits [B, I] of each item being marked."""
        logits: Tensor = self.rest(
            torch.cat([self.history(nn.functional.normalize(seen)), self.target(targets)], -1)
        )
        return logits


def explain(marker: Marker, queries: Sequence[Query], context: Context) -> list[Floats]:
    def marks(query: Query) -> Floats:
        seen = _seen([query.history], context)
        logits: Floats = marker(seen, torch.tensor([query.recommended]))[0, query.history].numpy()
        return logits

    return spread(marks, queries)


def train_marker(
    context: Context,
    *,
    hidden: int,
    steps: int,
    learning_rate: float,
    positive_weight: float,
    negative_weight: float,
    sparsity: float,
) -> Marker:
    """On users of the whole log, so that the network does not depend on who is asked about."""
    data = context.data
    rng = context.rng("batches")
    users = np.flatnonzero(data.train.lengths < data.n_items)

    def loss(marker: Marker, seen: Tensor) -> Tensor:
        scores = context.soft_scores(seen)
        targets = scores.masked_fill(seen > 0, -torch.inf).argmax(1)
        # Scores count in standard deviations, so that the same weights suit any model's scale.
        deviations = scores.std(1).clamp(min=1e-6)
        with torch.set_grad_enabled(True):
            marked = marker(seen, targets).sigmoid() * seen
            with_part, without = (
                context.soft_scores(part).gather(1, targets[:, None])[:, 0] / deviations
                for part in (marked, seen - marked)
            )
            contrast = negative_weight * without - positive_weight * with_part
            losses: Tensor = contrast + sparsity * marked.sum(1) / seen.sum(1)
            return losses.mean()

    def train(marker: Marker) -> Marker:
        optimiser = torch.optim.Adam(marker.parameters(), learning_rate, fused=True)
        for _ in range(steps):
            stop_if_cancelled()
            seen = _seen([data.train.of(user) for user in rng.choice(users, _USERS_PER_STEP)], context)
            optimiser.zero_grad()
            torch.autograd.backward(loss(marker, seen))
            optimiser.step()
        return marker

    with seeded(context.seed):
        untrained = Marker(data.n_items, hidden)
    return spread(train, [untrained])[0]


def _seen(histories: Sequence[Indices], context: Context) -> Tensor:
    seen = torch.zeros(len(histories), context.data.n_items)
    for row, history in zip(seen, histories, strict=True):
        row[history] = 1
    return seen
