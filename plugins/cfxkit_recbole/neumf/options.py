"""NeuMF's options, and the defaults that follow from the data."""

from pathlib import Path
from typing import Literal

import numpy as np
from attrs import frozen, validators

from cfxkit import Dataset, option

_WIDTH = (validators.ge(1), validators.le(1024))
# Decay times the rows in an epoch is the strength of a prior on the weights. One strength suits large logs
# of any size, where a fixed decay would collapse the model. Small logs cannot outweigh it, hence the cap.
_PRIOR_STRENGTH = {"bce": 3.0, "mse": 20.0}
_MOST_DECAY = {"bce": 1e-5, "mse": 5e-4}
# Adam moves a weight by about the learning rate a step, so the time to settle goes with its inverse.
_SETTLING_DISTANCE = 5
_MOST_SETTLING_STEPS = 20_000
_STEPS_PER_EPOCH = 128
_BATCH_SIZES = (32, 16384)
# A refit visits every pair of a user and an item. Up to this many pairs for each row of an epoch, at the
# default width, it costs no more than a few epochs.
_MOST_REFIT_PAIRS_PER_ROW = 8
_DEFAULT_WIDTH = 16
REFIT_ROUNDS = 3
"""At the end of training. A retraining starts from refitted weights, and takes one round."""


@frozen
class NeuMFOptions:
    objective: Literal["bce", "mse"] = option(
        "bce", "Cross-entropy on implicit feedback, or squared error on ratings."
    )
    embedding: int = option(_DEFAULT_WIDTH, "Width of the GMF and of the MLP embeddings.", *_WIDTH)
    hidden: tuple[int, ...] = option(
        (16, 8),
        "Widths of the MLP's layers.",
        validators.min_len(1),
        validators.max_len(16),
        validators.deep_iterable(validators.and_(*_WIDTH)),
    )
    negatives: int = option(
        4, "Unseen items drawn per interaction, for bce.", validators.ge(1), validators.le(1000)
    )
    learning_rate: float = option(0.01, "Adam's step size.", validators.gt(0))
    weight_decay: float | None = option(
        None,
        "L2 on all but biases. Default: smaller the larger the log.",
        validators.ge(0),
    )
    batch_size: int | None = option(
        None,
        "Rows in a batch, with negatives. Default: 1/128 of an epoch, up to 16,384 or users plus items.",
        validators.ge(1),
    )
    epochs: int = option(100, "The most epochs to train.", validators.ge(1))
    patience: int = option(
        5, "Stop after this many epochs without a gain; 0 trains all epochs.", validators.ge(0)
    )
    weights: Path | None = option(None, "A safetensors file to load instead of training.")
    final_refit: bool = option(
        True, "With bce and early stopping on a dense log, end training with a refit that removes noise."
    )

    def epoch_rows(self, data: Dataset) -> int:
        return len(data.train.items) * (1 + self.negatives if self.objective == "bce" else 1)

    def decay_for(self, data: Dataset) -> float:
        if self.weight_decay is not None:
            return self.weight_decay
        return min(_PRIOR_STRENGTH[self.objective] / self.epoch_rows(data), _MOST_DECAY[self.objective])

    def batch_size_for(self, data: Dataset) -> int:
        # Each step updates every vector, so on many users a fixed batch would make an epoch quadratic.
        most = max(_BATCH_SIZES[1], data.n_users + data.n_items)
        usual = np.clip(self.epoch_rows(data) // _STEPS_PER_EPOCH, _BATCH_SIZES[0], most)
        return self.batch_size or int(usual)

    def can_refit(self, data: Dataset) -> bool:
        """Whether training may end with a refit to the expected loss. Validation has the last word."""
        if not self.final_refit or self.objective != "bce" or not self.patience:
            return False
        # The work for a pair grows with the square of the width, and that for a row with the width.
        work = data.n_users * data.n_items * max(1, self.embedding / _DEFAULT_WIDTH)
        return work <= _MOST_REFIT_PAIRS_PER_ROW * self.epoch_rows(data)

    def retrain_steps_for(self, data: Dataset) -> int:
        settled = min(_SETTLING_DISTANCE / self.learning_rate, _MOST_SETTLING_STEPS)
        return round(max(settled, 2 * self.epoch_rows(data) / self.batch_size_for(data)))
