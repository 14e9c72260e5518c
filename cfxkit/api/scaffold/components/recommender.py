from pathlib import Path

from attrs import frozen, validators

import cfxkit


@frozen
class Example(cfxkit.Recommender):
    """Each item of the history votes for the items that its other users chose."""

    damping: float = cfxkit.option(0.5, "How far popular items are marked down.", validators.ge(0))

    # A LinearModel has all three. For other kinds of model, see HistoryModel and EmbeddingModel.
    offers = frozenset({"what-if", "influence", "gradient"})

    def fit(self, context: cfxkit.Context) -> cfxkit.LinearModel:
        data = context.data
        seen, counts = data.train.matrix(data.n_items), data.item_counts.clip(1)
        weights = (seen.T @ seen).multiply(1 / counts[:, None]).multiply(counts**-self.damping)
        return cfxkit.LinearModel(data, weights.astype("float32").tocsr())  # [from item, to item]

    def load(self, folder: Path, data: cfxkit.Dataset) -> cfxkit.LinearModel:
        return cfxkit.LinearModel(data, cfxkit.LinearModel.read_weights(folder, data))


@cfxkit.hookimpl
def cfxkit_recommenders() -> cfxkit.Components:
    return {"example": Example}
