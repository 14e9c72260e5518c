"""A recommender that reads the history in order."""

import numpy as np
from attrs import frozen, validators

import cfxkit


def freshness(length, half_life):
    """By item of a history, oldest first: 1 for the newest, and half for each `half_life` back."""
    return 0.5 ** (np.arange(length)[::-1] / half_life)


@frozen
class Fading(cfxkit.Recommender):
    """Items vote for those that share their users, and older ones count less."""

    half_life: float = cfxkit.option(20.0, "In items.", validators.gt(0))

    offers = frozenset({"what-if", "influence"})

    def fit(self, context):
        data = context.data
        seen, norms = data.train.matrix(data.n_items), np.sqrt(data.item_counts.clip(1))
        return FadingModel(data, (seen.T @ seen).toarray() / np.outer(norms, norms), self.half_life)

    def load(self, folder, data):
        return FadingModel(data, **cfxkit.unpack(folder / cfxkit.MODEL_FILE))


@frozen(eq=False)
class FadingModel(cfxkit.HistoryModel):
    """Its base class makes scores, what-if and influence out of `score_histories`."""

    cosines: np.ndarray
    half_life: float

    def score_histories(self, histories):
        return np.array([freshness(len(own), self.half_life) @ self.cosines[own] for own in histories])

    def save(self, folder):
        (folder / cfxkit.MODEL_FILE).write_bytes(
            cfxkit.pack({"cosines": self.cosines, "half_life": self.half_life})
        )
