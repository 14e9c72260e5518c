"""Refits the GMF embeddings of all users and items to the expected loss, which has no sampling noise.

Training draws its negatives at random, and much of the order of a user's best items is the luck of that draw.
In the expected loss, each unseen item counts as often as it is drawn on average. With all other weights
fixed, that loss is a logistic regression in one GMF embedding, so a Newton step removes most of the noise.

Shapes: B users in a block, I items, d the embedding width.
"""

import attrs
import numpy as np
import torch
from torch import Tensor

from cfxkit import Dataset, Mask, spans
from cfxkit.embedding import CrossEntropy, stop_if_cancelled
from cfxkit_recbole.neumf.network import Network

# The network's activations must fit the processor's cache, while matrix products want many users at once.
_PAIRS_SCORED_AT_ONCE = 32768
_USERS_PER_BLOCK = 64
# A Newton step on a logistic loss is certain to lower it if no logit moves by more than 1.79.
_MOST_LOGIT_CHANGE = 1.75
_DAMPING = 1e-6


class ExpectedLoss:
    """The cross-entropy of an average epoch over the training rows marked in `kept`, with weight decay."""

    def __init__(self, data: Dataset, objective: CrossEntropy, kept: Mask, device: str = "cpu") -> None:
        self._train = data.train
        self._n_items = data.n_items
        self._device = device
        unseen_counts = data.n_items - data.train.lengths
        # As in training, a user who has every item is left out.
        self._kept = kept & (unseen_counts[data.train.users] > 0)
        positives = np.bincount(data.train.users[self._kept], minlength=data.n_users)
        self._draws_per_unseen = objective.negatives * positives / np.maximum(unseen_counts, 1)
        self._prior = objective.decay * (1 + objective.negatives) * int(positives.sum())

    def refit(self, start: Network) -> Network:
        """After one Newton step for each user, and then one for each item."""
        network = start.to(self._device)
        width = len(network.gmf)
        user_vectors = network.user_vectors.clone()
        item_vectors = network.item_vectors.clone()
        users = user_vectors[:, :width]
        items = item_vectors[:, :width]
        item_features = items * network.gmf
        item_products = _products(item_features)
        item_gradient = torch.zeros_like(item_features)
        item_curvature = torch.zeros_like(item_products)
        blocks = list(spans(len(users), _USERS_PER_BLOCK))

        # The items' sums are gathered along the way, so that no pair is scored twice or kept in memory.
        for block in blocks:
            stop_if_cancelled()
            weights, positives = self._weights(block)
            logits = self._logits(network, block)
            slopes, bends = _derivatives(logits, weights, positives)
            step = self._newton_step(users[block], slopes @ item_features, bends @ item_products)
            changes = step @ item_features.T
            length = _safe_length(changes.abs().amax(1))
            users[block] += length * step
            logits.addcmul_(length, changes)

            slopes, bends = _derivatives(logits, weights, positives)
            user_features = users[block] * network.gmf
            item_gradient.addmm_(slopes.T, user_features)
            item_curvature.addmm_(bends.T, _products(user_features))

        step = self._newton_step(items, item_gradient, item_curvature)
        largest_changes = step.new_zeros(len(step))
        for block in blocks:
            changes = (users[block] * network.gmf) @ step.T
            largest_changes = torch.maximum(largest_changes, changes.abs_().amax(0))
        items += _safe_length(largest_changes) * step
        return attrs.evolve(start, user_vectors=user_vectors.cpu(), item_vectors=item_vectors.cpu())

    def _weights(self, block: slice) -> tuple[Tensor, Tensor]:
        """[B, I] how often each pair occurs in an average epoch, and how often as a positive."""
        train = self._train
        rows, owners = train.rows(np.arange(train.n_users)[block])
        draws = self._draws_per_unseen[block].astype(np.float32)
        weights = draws[:, None].repeat(self._n_items, axis=1)
        positives = np.zeros_like(weights)
        # A row that is not kept is never drawn as a negative either.
        weights[owners, train.items[rows]] = self._kept[rows]
        positives[owners, train.items[rows]] = self._kept[rows]
        return torch.from_numpy(weights).to(self._device), torch.from_numpy(positives).to(self._device)

    def _logits(self, network: Network, block: slice) -> Tensor:
        vectors = network.user_vectors[block]
        parts = spans(len(vectors), _PAIRS_SCORED_AT_ONCE // self._n_items)
        return torch.cat([network.scores(vectors[part]) for part in parts])

    def _newton_step(self, embeddings: Tensor, gradient: Tensor, curvature: Tensor) -> Tensor:
        """[n, d], from the data's gradient [n, d] and its curvature, laid out as `_products` does."""
        count, width = embeddings.shape
        rows, columns = torch.triu_indices(width, width, device=embeddings.device)
        hessian = embeddings.new_empty(count, width, width)
        hessian[:, rows, columns] = curvature
        hessian[:, columns, rows] = curvature
        hessian.diagonal(dim1=1, dim2=2).add_(self._prior + _DAMPING)
        step, _ = torch.linalg.solve_ex(hessian, -(gradient + self._prior * embeddings))
        # Without weight decay, rounding can leave a matrix singular.
        finite: Tensor = step.nan_to_num(nan=0, posinf=0, neginf=0)
        return finite


def _derivatives(logits: Tensor, weights: Tensor, positives: Tensor) -> tuple[Tensor, Tensor]:
    """The first and second derivative of the loss by each logit."""
    probabilities = logits.sigmoid()
    weighted = weights * probabilities
    return weighted - positives, weighted.addcmul_(weighted, probabilities, value=-1)


def _products(features: Tensor) -> Tensor:
    """The upper triangle of each row's outer product with itself."""
    width = features.shape[1]
    rows, columns = torch.triu_indices(width, width, device=features.device)
    return features[:, rows] * features[:, columns]


def _safe_length(largest_changes: Tensor) -> Tensor:
    """[n, 1] the share of each step to take, given the most that the whole step would move a logit."""
    return (_MOST_LOGIT_CHANGE / largest_changes).clamp(max=1)[:, None]
