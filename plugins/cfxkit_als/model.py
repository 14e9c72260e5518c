"""Trained ALS factors."""

from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from attrs import frozen
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from cfxkit import MODEL_FILE, Advance, Dataset, Retraining
from cfxkit.embedding import Confidence, DotProduct, EmbeddingModel, Scorer
from cfxkit_als.als import RETRAINING_ITERATIONS, Als


def alternate(
    options: Als, data: Dataset, iterations: int, seed: int, start: Scorer | None = None
) -> DotProduct:
    # The library has threads of its own, and BLAS's would fight them.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            options.factors, options.regularization, options.alpha, iterations=iterations, random_state=seed
        )
        if start:
            model.user_factors, model.item_factors = (
                start.user_vectors.numpy().copy(),
                start.item_vectors.numpy().copy(),
            )
        model.fit(sparse.csr_matrix(data.train.matrix(data.n_items)), show_progress=False)
    return DotProduct(torch.from_numpy(model.user_factors), torch.from_numpy(model.item_factors))


@frozen(eq=False, slots=False)
class AlsModel(EmbeddingModel):
    options: Als

    @classmethod
    def of(cls, scorer: DotProduct, options: Als, data: Dataset) -> "AlsModel":
        return cls(scorer, Confidence(2 * options.regularization, options.alpha), data, options)

    @classmethod
    def read(cls, folder: Path, options: Als, data: Dataset) -> "AlsModel":
        return cls.of(DotProduct(**safetensors.torch.load_file(folder / MODEL_FILE)), options, data)

    def retrain(
        self, plans: Sequence[Retraining], steps: int | None, average: bool, advance: Advance
    ) -> list[EmbeddingModel]:
        """A step is an iteration. It has no noise, so there is nothing to average."""
        models = []
        for plan in plans:
            edited, iterations = self.data.without_rows(plan.without), steps or RETRAINING_ITERATIONS
            scorer = alternate(self.options, edited, iterations, plan.seed, self.scorer)
            models.append(EmbeddingModel(scorer, self.objective, self.data))
            advance(1)
        return models

    def save(self, folder: Path) -> None:
        vectors = {name: getattr(self.scorer, name) for name in ("user_vectors", "item_vectors")}
        safetensors.torch.save_file(vectors, folder / MODEL_FILE)
