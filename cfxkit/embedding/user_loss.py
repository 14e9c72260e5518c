"""The training loss as a function of one user's vector, for a batch of users.

Shapes: B users, L the longest history, D the vectors' width, n the rows that a user's loss sums over.
"""

import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import softplus

from cfxkit.arrays import Indices
from cfxkit.data.dataset import Dataset
from cfxkit.embedding.scorer import CrossEntropy, Objective, Scorer


@frozen(eq=False)
class Expansion:
    """A loss to second order, without its weight decay."""

    curvature: Tensor
    """[B, D, D]"""
    gradients: Tensor
    """[B, D, L] by interaction, whether or not it is kept."""


@frozen(eq=False)
class UserLoss:
    scorer: Scorer
    objective: Objective
    history: Tensor
    """[B, L] items."""
    ratings: Tensor
    real: Tensor
    """[B, L]: 1 for an interaction, 0 for padding."""
    prior: float
    """Weight decay on the scale of a sum over an epoch's rows: N decay."""

    @classmethod
    def of(cls, scorer: Scorer, objective: Objective, data: Dataset, users: Indices) -> "UserLoss":
        rows, real = data.train.padded_rows(users)
        epoch_rows = len(data.train.items) * (
            1 + objective.negatives if isinstance(objective, CrossEntropy) else 1
        )
        history, ratings = (
            torch.from_numpy(data.train.items[rows]),
            torch.from_numpy(data.train.ratings[rows]),
        )
        return cls(
            scorer, objective, history, ratings, torch.from_numpy(real).float(), epoch_rows * objective.decay
        )

    def value(self, vectors: Tensor, kept: Tensor) -> Tensor:
        """[B] the loss on the interactions marked 1 in `kept` [B, L], with weight decay."""
        if isinstance(self.objective, CrossEntropy):
            scores = self.scorer.scores(vectors)
            per_positive = (self._negative_share(self.objective) * softplus(scores)).sum(1, keepdim=True)
            losses = softplus(-scores.gather(1, self.history)) + per_positive
        else:
            losses = (self.scorer.scores(vectors.double(), self.history) - self.ratings).square()
        return (kept * losses.double()).sum(1) + self.prior / 2 * vectors.double().square().sum(1)

    def expand(self, vectors: Tensor, kept: Tensor) -> Expansion:
        """Between ReLU kinks a score is linear in the vector, so this Gauss-Newton curvature is the Hessian.

        With squared error and residuals r: H = 2 G'G and g[t] = 2 r[t] G[t].
        With cross-entropy, p = sigmoid(score), m negatives a positive and q unseen items, a positive weighs
        w = 1 and an unseen item w = m |history| / q. Then H = sum of w p (1 - p) G G', and
        g[t] = (p[t] - 1) G[t] + (m / q) sum over unseen items of p G.
        """
        if not isinstance(self.objective, CrossEntropy):
            scores, jacobian = self.scorer.user_jacobian(vectors.double(), self.history)
            curvature = (2 * kept[:, None] * jacobian) @ jacobian.mT
            return Expansion(curvature, jacobian.mul_(2 * (scores - self.ratings)[:, None]))
        scores, jacobian = self.scorer.user_jacobian(vectors)
        p, share = scores.sigmoid(), self._negative_share(self.objective)
        weights = (share * kept.sum(1, keepdim=True)).scatter_add_(1, self.history, kept)
        curvature = (jacobian * (weights * p * (1 - p))[:, None]) @ jacobian.mT
        of_history = jacobian.gather(2, self.history[:, None].expand(-1, jacobian.shape[1], -1))
        gradients = (p.gather(1, self.history) - 1)[:, None] * of_history + jacobian @ (share * p)[..., None]
        return Expansion(curvature.double(), gradients.double())

    def _negative_share(self, objective: CrossEntropy) -> Tensor:
        """[B, all items] how often, on average, each item is drawn as a negative for one positive."""
        unseen = torch.ones(len(self.real), len(self.scorer.item_vectors)).scatter_add_(
            1, self.history, -self.real
        )
        return unseen * objective.negatives / unseen.sum(1, keepdim=True).clamp(min=1)
