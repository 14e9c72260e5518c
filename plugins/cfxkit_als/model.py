"""Trained ALS factors."""

from collections.abc import Sequence
from pathlib import Path

import safetensors.numpy
import torch
from attrs import frozen
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from cfxkit import MODEL_FILE, Dataset, Floats, Retrainable, Retraining, Weights
from cfxkit.embedding import Confidence, DotProduct, EmbeddingModel, Scorer
from cfxkit_als.options import RETRAINING_ITERATIONS, AlsOptions


def alternate(
    options: AlsOptions, data: Dataset, iterations: int, seed: int, start: Scorer | None = None
) -> DotProduct:
    # The library has threads of its own, and BLAS's would fight them.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            options.factors, options.regularization, options.alpha, iterations=iterations, random_state=seed
        )
        if start:
            model.user_factors = start.user_vectors.numpy().copy()
            model.item_factors = start.item_vectors.numpy().copy()
        model.fit(sparse.csr_matrix(data.train.matrix(data.n_items)), show_progress=False)
    return DotProduct(torch.from_numpy(model.user_factors), torch.from_numpy(model.item_factors))


@frozen(eq=False, slots=False)
class AlsModel(EmbeddingModel, Retrainable):
    options: AlsOptions

    @classmethod
    def of(cls, scorer: DotProduct, options: AlsOptions, data: Dataset) -> "AlsModel":
        return cls(scorer, Confidence(2 * options.regularization, options.alpha), data, options)

    @classmethod
    def read(cls, folder: Path, options: AlsOptions, data: Dataset) -> "AlsModel":
        return cls.of(_factors(safetensors.numpy.load_file(folder / MODEL_FILE)), options, data)

    def retrained_weights(
        self, plans: Sequence[Retraining], steps: int | None, average: bool
    ) -> list[Weights]:
        """A step is an iteration. It has no noise, so there is nothing to average."""
        iterations = steps or RETRAINING_ITERATIONS
        weights: list[Weights] = []
        for plan in plans:
            data = self.data.without_rows(plan.without)
            weights.append(_arrays(alternate(self.options, data, iterations, plan.seed, self.scorer)))
        return weights

    def with_weights(self, weights: Weights, plan: Retraining) -> EmbeddingModel:
        return EmbeddingModel(_factors(weights), self.objective, self.data)

    def save(self, folder: Path) -> None:
        (folder / MODEL_FILE).write_bytes(safetensors.numpy.save(_arrays(self.scorer)))


def _arrays(scorer: Scorer) -> dict[str, Floats]:
    return {name: getattr(scorer, name).numpy() for name in ("user_vectors", "item_vectors")}


def _factors(arrays: Weights) -> DotProduct:
    return DotProduct(**{name: torch.from_numpy(array) for name, array in arrays.items()})
