"""The `neumf` component. torch and RecBole are imported only once there is work to do."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from attrs import frozen

from cfxkit import MODEL_FILE, Context, Costs, Dataset, InputError, Recommender
from cfxkit_recbole.neumf.options import REFIT_ROUNDS, NeuMFOptions

if TYPE_CHECKING:
    from cfxkit_recbole.neumf.model import NeuMFModel


@frozen
class NeuMF(NeuMFOptions, Recommender):
    """RecBole's NeuMF, on implicit feedback or on ratings."""

    offers = frozenset({"influence", "refit", "retrain"})

    def known_items(self) -> list[str]:
        from cfxkit_recbole.neumf.storage import read_item_ids

        return read_item_ids(self.weights) if self.weights else []

    def plan(self, data: Dataset) -> Costs:
        if self.objective == "mse":
            _require_ratings(data)
        refits = self.can_refit(data)
        if self.weights:
            from cfxkit_recbole.neumf.storage import read_state

            refits = read_state(self.weights, self, data).refitted
        width = self.embedding / 16
        rows = self.epoch_rows(data)
        step = 1e-3 + width * (1.5e-7 * self.batch_size_for(data) + 8e-8 * (data.n_users + data.n_items))
        epoch = step * rows / self.batch_size_for(data) + 2e-5 * min(data.n_users, 10_000)
        refit = 5e-8 * width * data.n_users * data.n_items if refits else 0
        training = self.epochs * epoch
        if self.patience:
            trainings = 1 if len(data.validation.items) else 2
            training = trainings * (min(self.epochs, 30) * epoch + REFIT_ROUNDS * refit)
        retrain_steps = self.retrain_steps_for(data)
        return Costs(
            fit=0 if self.weights else 2 + training,
            score_user=2e-8 * width * data.n_items,
            influence_user=1e-4 + (1e-7 * width**2 * data.n_items if self.objective == "bce" else 0),
            retrain_step=(step - 0.8e-3 + refit / retrain_steps) / 2,
            retrain_steps=retrain_steps,
        )

    def fit(self, context: Context) -> "NeuMFModel":
        from cfxkit_recbole.neumf.model import NeuMFModel

        if self.weights:
            return NeuMFModel.read(self.weights, self, context.data)
        from cfxkit_recbole.neumf.fitting import fit_network

        fitted = fit_network(self, context)
        return NeuMFModel.of(fitted.network, self, context.data, fitted.refitted)

    def load(self, folder: Path, data: Dataset) -> "NeuMFModel":
        from cfxkit_recbole.neumf.model import NeuMFModel

        return NeuMFModel.read(folder / MODEL_FILE, self, data)


def _require_ratings(data: Dataset) -> None:
    unrated = np.isnan(data.train.ratings).sum() if data.has_ratings else "all"
    if unrated:
        raise InputError(
            f'recommender.objective = "mse" needs ratings, but {unrated} of the interactions have none. '
            "Name the rating column in data.columns, or use the default objective."
        )
