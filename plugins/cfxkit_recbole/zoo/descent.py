"""Gradient steps on a RecBole module's own loss."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfxkit import Indices, InputError, Retraining, UnseenSampler, spans
from cfxkit.embedding import seeded, spread, stop_if_cancelled
from cfxkit_recbole.averaging import RunningMean
from cfxkit_recbole.zoo.trained import Trained

_LEAST_RETRAINING_STEPS = 200


def negatives_of(trained: Trained) -> int:
    count = (trained.settings.get("train_neg_sample_args") or {}).get("sample_num")
    return count if isinstance(count, int) else 1


class ModuleDescent:
    """An example is a user for an autoencoder, and an interaction for the others."""

    def __init__(self, trained: Trained, seed: int) -> None:
        self._trained = trained
        self._rng = np.random.default_rng(seed)
        settings = trained.settings
        train = trained.data.train
        self._sampler = UnseenSampler(train.users, train.items, train.n_users, trained.data.n_items)
        usable = self._sampler.unseen_counts[train.users] > 0
        if trained.family == "sequence":
            usable &= np.arange(len(usable)) > train.offsets[train.users]
        self._examples = (
            np.arange(train.n_users) if trained.family == "autoencoder" else np.flatnonzero(usable)
        )
        if not len(self._examples):
            raise InputError(f"No user has enough interactions to train {settings['model']} on.")
        self._size = settings["train_batch_size"]
        self.steps_per_epoch = math.ceil(len(self._examples) / self._size)
        self._batches = self._endless()
        self._optimiser = torch.optim.Adam(
            trained.module.parameters(),
            settings["learning_rate"],
            weight_decay=settings["weight_decay"],
            fused=True,
        )

    def advance(self, steps: int, averaged: int = 0) -> None:
        """Take steps, and leave the module with its mean weights over the last `averaged` of them."""
        self._take_steps(steps - averaged)
        if not averaged:
            return
        parameters = list(self._trained.module.parameters())
        mean = RunningMean(parameters)
        mean.update()
        for _ in range(averaged):
            self._take_steps(1)
            mean.update()
        for parameter, values in zip(parameters, mean.means, strict=True):
            parameter.data = values

    def _take_steps(self, steps: int) -> None:
        module = self._trained.module.train().requires_grad_(True)
        device = self._trained.device
        with torch.set_grad_enabled(True), seeded(int(self._rng.integers(1 << 62)), device):
            for batch in islice(self._batches, steps):
                stop_if_cancelled()
                self._optimiser.zero_grad()
                losses = module.calculate_loss({name: column.to(device) for name, column in batch.items()})
                loss: Any = sum(losses) if isinstance(losses, tuple) else losses
                if not loss.isfinite():
                    raise InputError("Training diverged. Lower learning_rate in recommender.settings.")
                loss.backward()
                self._optimiser.step()
        module.eval().requires_grad_(False)

    def _endless(self) -> Iterator[dict[str, Tensor]]:
        while True:
            shuffled = self._rng.permutation(self._examples)
            yield from (self._batch(shuffled[span]) for span in spans(len(shuffled), self._size))

    def _batch(self, examples: Indices) -> dict[str, Tensor]:
        trained = self._trained
        module = trained.module
        train = trained.data.train
        if trained.family == "autoencoder":
            return {module.USER_ID: torch.from_numpy(examples + 1)}
        rows = np.tile(examples, negatives_of(trained))
        users = train.users[rows]
        items = train.items[rows]
        negatives = self._sampler.draw(users, 1, self._rng)[:, 0]
        if trained.family == "neumf":
            users = np.append(train.users[examples], users)
            items = np.append(train.items[examples], negatives)
        fields = {module.USER_ID: users, module.ITEM_ID: items, module.NEG_ITEM_ID: negatives}
        batch = {name: torch.from_numpy(values + 1) for name, values in fields.items()}
        if trained.family == "neumf":
            batch[module.LABEL] = (torch.arange(len(users)) < len(examples)).float()
        elif trained.family == "sequence":
            before = [train.items[start:row] for start, row in zip(train.offsets[users], rows, strict=True)]
            batch |= trained.sequences(trained.windows(before))
        return batch


def fine_tune(trained: Trained, plan: Retraining, steps: int | None, average: bool) -> Trained:
    """A copy that continues from the fitted weights without the plan's rows, which also leave any graph."""
    data = trained.data.without_rows(plan.without)
    if trained.family == "linear":
        return Trained.of(trained.settings, data)

    def train(copy: Trained) -> Trained:
        descent = ModuleDescent(copy, plan.seed)
        total = steps or max(_LEAST_RETRAINING_STEPS, descent.steps_per_epoch)
        descent.advance(total, averaged=total // 2 if average else 0)
        copy.module.zero_grad()
        return copy

    return spread(train, [Trained.of(trained.settings, data, trained.weights, plan.device)])[0]
