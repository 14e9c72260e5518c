"""Trains the selector's two branches together: equations 9 to 14 of the CausalX paper."""

import math
from functools import partial

import numpy as np
import torch
from attrs import astuple, frozen
from torch import Tensor
from torch.nn.functional import softplus

from cfxkit import Context, Indices, InputError, Mask
from cfxkit.embedding import spread, stop_if_cancelled
from cfxkit_causalx.network import Network, Side
from cfxkit_causalx.options import CausalXOptions

_INTERACTIONS_PER_STEP = 256
_REASONS_PER_INTERACTION = 4
_EPOCHS = 3
_LEAST_STEPS = 400
_WEIGHT_DECAY = 0.1


@frozen(eq=False)
class Batch:
    """An interaction's reasons share its corrupted pairs, which are most of the work."""

    users: Indices
    """[interactions, pairs]: the real pair, then those with another item, then those with another user."""
    items: Indices
    reasons: Indices
    """[interactions, reasons]"""
    counted: Mask
    """[interactions, pairs, reasons]: false for padding, and for a corruption that the data holds."""
    other_reasons: Indices
    """[interactions, reasons x negatives], each for the real pair."""
    other_counted: Mask


class Sampler:
    def __init__(self, context: Context, negatives: int) -> None:
        self._train = context.data.train
        self._n_items = context.data.n_items
        self._n_reasons = len(context.reasons)
        self._negatives = negatives
        rows, self._reasons = context.reasons.pairs
        self._triples = rows * self._n_reasons + self._reasons
        self._rows, self._starts, self._counts = np.unique(rows, return_index=True, return_counts=True)

    def __len__(self) -> int:
        return len(self._rows)

    def draw(self, rng: "np.random.Generator") -> Batch:
        picked = rng.choice(len(self), min(len(self), _INTERACTIONS_PER_STEP), replace=False)[:, None]
        rows = self._rows[picked]
        counts = self._counts[picked]
        negatives = self._negatives
        slots = np.arange(_REASONS_PER_INTERACTION)
        reasons = self._reasons[self._starts[picked] + (slots + rng.integers(counts)) % counts]
        real = slots < counts
        user = self._train.users[rows]
        item = self._train.items[rows]
        shape = (len(picked), negatives)
        users = np.hstack([user.repeat(1 + negatives, 1), rng.integers(self._train.n_users, size=shape)])
        items = np.hstack([item, rng.integers(self._n_items, size=shape), item.repeat(negatives, 1)])
        counted = (
            ~self._is_given(self._train.find(users, items)[:, :, None], reasons[:, None]) & real[:, None]
        )
        counted[:, 0] = real
        others = rng.integers(self._n_reasons, size=(len(picked), len(slots) * negatives))
        others_counted = ~self._is_given(rows, others) & real.repeat(negatives, 1)
        return Batch(users, items, reasons, counted, others, others_counted)

    def _is_given(self, rows: Indices, reasons: Indices) -> Mask:
        triples = rows * self._n_reasons + reasons
        given: Mask = self._triples.take(self._triples.searchsorted(triples), mode="clip") == triples
        return given


def joint_loss(network: Network, batch: Batch, alpha: float) -> Tensor:
    """Each branch's cross-entropy, summed over a real triple and its corruptions, mean over triples."""
    users, items, reasons, counted, other_reasons, other_counted = (
        torch.from_numpy(array).to(network.item_buckets.device) for array in astuple(batch, recurse=False)
    )
    pairs = network.pair_side(users, items)
    given = network(pairs, network.reason_side(reasons))
    others = network(Side(*(part[:, :1] for part in pairs)), network.reason_side(other_reasons))
    signs = given[0].new_ones(counted.shape[1], 1)
    signs[0] = -1
    real, counter = (
        (softplus(signs * logits) * counted).sum() + (softplus(other_logits[:, 0]) * other_counted).sum()
        for logits, other_logits in zip(given, others, strict=True)
    )
    return (real + alpha * counter) / counted[:, 0].sum()


def fit_network(options: CausalXOptions, context: Context) -> Network:
    return spread(partial(_fit, options, context), [Network(options, context).to(context.device)])[0].cpu()


def _fit(options: CausalXOptions, context: Context, network: Network) -> Network:
    sampler = Sampler(context, options.negatives)
    rng = context.rng("batches")
    steps = options.steps or max(_LEAST_STEPS, math.ceil(_EPOCHS * len(sampler) / _INTERACTIONS_PER_STEP))
    optimiser = torch.optim.AdamW(
        network.parameters(), options.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    with context.progress.task("  steps", steps) as advance, torch.set_grad_enabled(True):
        for _ in range(steps):
            stop_if_cancelled()
            optimiser.zero_grad()
            loss = joint_loss(network, sampler.draw(rng), options.alpha)
            if not loss.isfinite():
                raise InputError("The causalx selector diverged. Lower its learning_rate.")
            torch.autograd.backward(loss)
            optimiser.step()
            advance(1)
    return network
