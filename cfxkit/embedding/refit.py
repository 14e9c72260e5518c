"""Re-learning users' own vectors, with the rest of the model fixed."""

import torch
from torch import Tensor

from cfxkit.embedding.influence import solve_damped
from cfxkit.embedding.scorer import Objective
from cfxkit.embedding.user_loss import UserLoss

_NEWTON_STEPS = 5
_STEP_LENGTHS = (1, 1 / 3, 1 / 10)


def refit_vectors(loss: UserLoss[Objective], vectors: Tensor, kept: Tensor) -> Tensor:
    """Vectors [B, D] that minimise the loss on the interactions marked 1 in `kept` [B, L]."""
    value = loss.value(vectors, kept)
    for _ in range(_NEWTON_STEPS):
        expansion = loss.expand(vectors, kept)
        gradient = expansion.gradient(kept) + loss.prior * vectors[..., None]
        step = solve_damped(expansion.curvature, loss.prior, gradient)[..., 0].float()
        # A whole step can overshoot across a ReLU kink.
        pending = torch.ones(len(vectors), dtype=torch.bool)
        for length in _STEP_LENGTHS:
            tried = loss.value(moved := vectors - length * step, kept)
            better = pending & (tried < value)
            vectors, value = torch.where(better[:, None], moved, vectors), torch.where(better, tried, value)
            if not (pending := pending & ~better).any():
                break
    return vectors
