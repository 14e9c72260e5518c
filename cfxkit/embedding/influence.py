"""Closed-form influence: `score now - score without one interaction`, for a batch of users.

Shapes: B users, k target items each, L the longest history, D the vectors' width, I all items.
"""

import torch
from torch import Tensor

from cfxkit.base.arrays import Indices, by_length
from cfxkit.data.dataset import Dataset
from cfxkit.embedding.objectives import Objective, SquaredError
from cfxkit.embedding.scorers import Scorer
from cfxkit.embedding.user_loss import UserLoss

_DAMPING = 1e-6
ROWS_PER_JOB = 8192

_NEWTON_STEPS = 5
_STEP_LENGTHS = (1, 1 / 3, 1 / 10)


def squared_error_influence(
    scorer: Scorer, loss: SquaredError, data: Dataset, users: Indices, targets: Indices, item_grams: Tensor
) -> Tensor:
    """ACCENT's estimate [B, k, L]. `item_grams` [B, k, D, D] is G'G over each target's training rows.

    Only the user's and the target's vectors are free. With n their training rows together, each has
    H = 2 G'G / n + decay I and v = H^-1 grad score, and row t with residual r has influence
    -(2 r G[t] . v_user + decay (theta_user . v_user + theta_item . v_item)) / n.
    """
    rows, real = data.train.padded_rows(users)
    user_vectors, item_vectors = scorer.user_vectors[users].double(), scorer.item_vectors[targets].double()
    scores, jacobian = scorer.user_jacobian(user_vectors, torch.from_numpy(data.train.items[rows]))
    jacobian *= torch.from_numpy(real)[:, None]
    residuals = scores - torch.from_numpy(data.train.ratings[rows])
    n = torch.from_numpy(data.train.lengths[users][:, None] + data.item_counts[targets]).double()

    def solve(gram: Tensor, gradient: Tensor) -> Tensor:
        return solve_damped(gram * (2 / n)[..., None, None], loss.decay, gradient[..., None])[..., 0]

    by_user = scorer.user_jacobian(user_vectors, torch.from_numpy(targets))[1].mT
    pair_users = torch.from_numpy(users.repeat(targets.shape[1]))[:, None]
    by_item = scorer.item_jacobian(item_vectors.flatten(0, 1), pair_users).view_as(item_vectors)
    v_user, v_item = solve((jacobian @ jacobian.mT)[:, None], by_user), solve(item_grams, by_item)
    shrinkage = loss.decay * ((user_vectors[:, None] * v_user).sum(-1) + (item_vectors * v_item).sum(-1))
    return -(2 * residuals[:, None] * (v_user @ jacobian) + shrinkage[..., None]) / n[..., None]


def item_grams(scorer: Scorer, data: Dataset, items: Indices) -> Tensor:
    """G'G [items, D, D], with G the derivatives of an item's training rows by its vector."""
    width = scorer.item_vectors.shape[1]
    grams = torch.zeros(len(items), width, width, dtype=torch.float64)
    for group in by_length(data.item_counts[items], ROWS_PER_JOB):
        rows, real = data.train_by_item.padded_rows(items[group])
        raters = torch.from_numpy(data.train_by_item.items[rows])
        jacobian = scorer.item_jacobian(scorer.item_vectors[items[group]].double(), raters)
        jacobian *= torch.from_numpy(real)[:, None]
        grams[group] = jacobian @ jacobian.mT
    return grams


def newton_influence(loss: UserLoss[Objective], vectors: Tensor, targets: Indices) -> Tensor:
    """The estimate [B, k, L] from one Newton step on the user's vector alone.

    With H the curvature of the user's loss and g[t] the gradient of interaction t, the influence of t on
    item i is -G[i] . H^-1 g[t].
    """
    expansion = loss.expand(vectors, loss.real)
    by_target = loss.scorer.user_jacobian(vectors.double(), torch.from_numpy(targets))[1]
    return -solve_damped(expansion.curvature, loss.prior, by_target).mT @ expansion.gradients


def solve_damped(curvature: Tensor, decay: float, right: Tensor) -> Tensor:
    """(curvature + decay I)^-1 right. Overwrites `curvature`."""
    curvature.diagonal(dim1=-2, dim2=-1).add_(decay + _DAMPING)
    factor, failures = torch.linalg.cholesky_ex(curvature.mT)
    solution = torch.cholesky_solve(right, factor)
    if (failed := failures > 0).any():  # without decay, rounding can leave a matrix just short of definite
        solution[failed] = torch.linalg.solve(curvature[failed], right[failed])
    return solution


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
