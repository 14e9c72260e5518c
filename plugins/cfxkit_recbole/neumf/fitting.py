"""Fits RecBole's NeuMF, stopping when it no longer improves on validation data."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from attrs import frozen

from cfxkit import Context, Dataset, Floats, Histories, Indices, InputError, spans
from cfxkit.embedding import CrossEntropy, spread
from cfxkit_recbole.compat import build_neumf
from cfxkit_recbole.neumf.descent import Descent, Feed, Recipe
from cfxkit_recbole.neumf.names import OUTPUT
from cfxkit_recbole.neumf.network import Network
from cfxkit_recbole.neumf.options import REFIT_ROUNDS, NeuMFOptions
from cfxkit_recbole.neumf.refitting import ExpectedLoss
from cfxkit_recbole.stopping import Training, ValidationSample, train_until_no_gain

_MOST_VALIDATION_ROWS = 10_000
# NeuMF first learns popularity alone, and rests there for some hundred steps before it learns tastes.
_LEAST_STEPS = 1500
_PAIRS_AT_ONCE = 8192


@frozen(eq=False)
class Fitted:
    network: Network
    refitted: bool
    """Whether training ended with a refit to the expected loss."""


def fit_network(options: NeuMFOptions, context: Context) -> Fitted:
    data = context.data
    module = build_neumf(data.n_users, data.n_items, options.embedding, options.hidden, context.seed)
    state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    if options.objective == "mse":
        state[f"{OUTPUT}.bias"].fill_(float(data.train.ratings.mean(dtype=float)))
    return spread(partial(_fit, options, context, module), [Network.from_state(state)])[0]


def train_epochs(
    start: Network, options: NeuMFOptions, context: Context, train: Histories
) -> Iterator[tuple[int, Network]]:
    """After each epoch, the steps so far and the epoch's mean weights, which are less noisy than its last."""
    recipe = Recipe.of(options, context.data)
    feed = Feed(train, context.data.n_items, recipe)
    every_row = np.ones((1, len(train.items)), bool)
    descent = Descent(start, recipe, feed, every_row, [context.seed], context.device)
    with context.progress.task("  epochs", options.epochs) as advance:
        for epoch in range(1, options.epochs + 1):
            (network,) = descent.advance(feed.steps_per_epoch, averaged=feed.steps_per_epoch)
            if not all(tensor.isfinite().all() for tensor in (network.user_vectors, *network.weights)):
                raise InputError(
                    "Training diverged. Lower recommender.learning_rate, or rescale the ratings."
                )
            advance(1)
            yield epoch * feed.steps_per_epoch, network


def _fit(options: NeuMFOptions, context: Context, module: torch.nn.Module, start: Network) -> Fitted:
    def training(data: Dataset) -> Training[Fitted]:
        networks = train_epochs(start, options, context, data.train)
        epochs = ((steps, Fitted(network, refitted=False)) for steps, network in networks)
        sample = ValidationSample(data, _MOST_VALIDATION_ROWS, context)
        quality = _by_ranking if options.objective == "bce" else _by_squared_error
        refit = partial(_refit, options, context, data) if options.can_refit(context.data) else None
        return Training(epochs, quality(module, sample), refit)

    return train_until_no_gain(training, context.data, options.patience, _LEAST_STEPS)


def _refit(options: NeuMFOptions, context: Context, data: Dataset, fitted: Fitted) -> Fitted:
    objective = CrossEntropy(options.decay_for(context.data), options.negatives)
    every_row = np.ones(len(data.train.items), bool)
    loss = ExpectedLoss(data, objective, every_row, context.device)
    network = fitted.network
    for _ in range(REFIT_ROUNDS):
        network = loss.refit(network)
    return Fitted(network, refitted=True)


def _by_ranking(module: torch.nn.Module, sample: ValidationSample) -> Callable[[Fitted], float] | None:
    def quality(fitted: Fitted) -> float:
        module.load_state_dict(fitted.network.to_state())
        return sample.ndcg(partial(_logits, module))

    return quality if sample.can_rank else None


def _by_squared_error(module: torch.nn.Module, sample: ValidationSample) -> Callable[[Fitted], float] | None:
    rated = sample.interactions.where(~np.isnan(sample.interactions.ratings))

    def quality(fitted: Fitted) -> float:
        module.load_state_dict(fitted.network.to_state())
        predicted = _logits(module, rated.users, rated.items[:, None])[:, 0]
        return -float(np.square(predicted - rated.ratings).mean())

    return quality if len(rated.items) else None


def _logits(module: torch.nn.Module, users: Indices, items: Indices) -> Floats:
    """From RecBole's own module."""
    user_rows = torch.from_numpy(users + 1)[:, None].expand(items.shape)
    item_rows = torch.from_numpy(items + 1)
    blocks = spans(len(users), _PAIRS_AT_ONCE // items.shape[1])
    return torch.cat([module(user_rows[block], item_rows[block]) for block in blocks]).numpy()
