"""Fits RecBole's NeuMF, stopping when it no longer improves on validation data."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import torch

from cfxkit import Context, Floats, Histories, Indices, InputError, SampledRanking, spans
from cfxkit.embedding import spread
from cfxkit_recbole.compat import build_neumf
from cfxkit_recbole.descent import Descent, Feed, Recipe
from cfxkit_recbole.names import OUTPUT
from cfxkit_recbole.network import Network
from cfxkit_recbole.neumf import NeuMF

_MOST_VALIDATION_ROWS = 10_000
# NeuMF first learns popularity alone, and rests there for some hundred steps before it learns tastes.
_LEAST_STEPS = 1500
_PAIRS_AT_ONCE = 8192

Judge = Callable[[Network], float]
"""Higher is better."""


def fit_network(options: NeuMF, context: Context) -> Network:
    data = context.data
    module = build_neumf(data.n_users, data.n_items, options.embedding, options.hidden, context.seed)
    state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    if options.objective == "mse":
        state[f"{OUTPUT}.bias"].fill_(float(data.train.ratings.mean(dtype=float)))
    return spread(partial(_fit, options, context, module), [Network.from_state(state)])[0]


def train_epochs(
    start: Network, options: NeuMF, context: Context, train: Histories
) -> Iterator[tuple[int, Network]]:
    """After each epoch, the steps so far and the epoch's mean weights, which are less noisy than its last."""
    recipe = Recipe.of(options, context.data)
    feed = Feed(train, context.data.n_items, recipe)
    descent = Descent(
        start, recipe, feed, np.ones((1, len(train.items)), bool), [context.seed], context.device
    )
    with context.progress.task("  epochs", options.epochs) as advance:
        for epoch in range(1, options.epochs + 1):
            (network,) = descent.advance(feed.steps_per_epoch, averaged=feed.steps_per_epoch)
            if not all(tensor.isfinite().all() for tensor in (network.user_vectors, *network.weights)):
                raise InputError(
                    "Training diverged. Lower recommender.learning_rate, or rescale the ratings."
                )
            advance(1)
            yield epoch * feed.steps_per_epoch, network


def _fit(options: NeuMF, context: Context, module: torch.nn.Module, start: Network) -> Network:
    train, validation, epochs = context.data.train, context.data.validation, options.epochs
    if borrowed := not len(validation.items):
        # Without a validation split, a trial run on all but each user's last item finds the number of epochs.
        last = (train.age == 0) & (train.lengths[train.users] >= 3)
        train, validation = train.where(~last), train.where(last)
    if options.patience and (judge := _judge(options, context, module, train, validation)):
        epochs, best = _best_epoch(train_epochs(start, options, context, train), judge, options.patience)
        if not borrowed:
            return best
    return next(islice(train_epochs(start, options, context, context.data.train), epochs - 1, None))[1]


def _best_epoch(epochs: Iterator[tuple[int, Network]], judge: Judge, patience: int) -> tuple[int, Network]:
    best_quality, best = -math.inf, None
    for epoch, (steps, network) in enumerate(epochs, 1):
        if (quality := judge(network)) > best_quality or best is None:
            best_quality, best = quality, (epoch, network)
        elif epoch - best[0] >= patience and steps >= _LEAST_STEPS:
            break
    assert best is not None
    return best


def _judge(
    options: NeuMF, context: Context, module: torch.nn.Module, train: Histories, held: Histories
) -> Judge | None:
    """Scores a network, as RecBole's own module, by nDCG@10 or by squared error. None without data for it."""
    sampled = context.rng("validation").permutation(len(held.items)) < _MOST_VALIDATION_ROWS
    held, unused = (
        held.where(sampled & ~np.isnan(held.ratings) if options.objective == "mse" else sampled),
        held.where(~sampled),
    )
    ranking = SampledRanking(held, [train, unused], context.data.n_items, context.seed)

    def logits(users: Indices, items: Indices) -> Floats:
        rows = torch.from_numpy(users + 1)[:, None].expand(items.shape), torch.from_numpy(items + 1)
        parts = [
            module(rows[0][span], rows[1][span])
            for span in spans(len(users), _PAIRS_AT_ONCE // items.shape[1])
        ]
        return torch.cat(parts).numpy()

    def judge(network: Network) -> float:
        module.load_state_dict(network.to_state())
        if options.objective == "mse":
            return -float(np.square(logits(held.users, held.items[:, None])[:, 0] - held.ratings).mean())
        return float(ranking.measure(logits)["ndcg@10"].mean())

    return judge if len(held.items if options.objective == "mse" else ranking) else None
