"""The items that reasons methods rank for each user."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from attrs import frozen, validators

from cfxkit.arrays import Indices, pad
from cfxkit.config.options import option
from cfxkit.data.dataset import Dataset
from cfxkit.errors import InputError
from cfxkit.protocols import Model
from cfxkit.ranking import Rankings, score_items
from cfxkit.reasons.records import Slate
from cfxkit.seeds import derive_seed


@frozen
class CandidateSettings:
    source: Literal["test", "recommender"] | None = option(
        None,
        "Test items among random ones, or the recommender's best. Default: test, if there is a test split.",
    )
    size: int = option(20, "Candidates for each user.", validators.ge(2), validators.le(500))
    positives: int = option(2, "The most test items among them.", validators.ge(1))

    def __attrs_post_init__(self) -> None:
        if self.positives >= self.size and self.source != "recommender":
            raise ValueError("size must be larger than positives.")

    def from_test(self, data: Dataset) -> bool:
        return self.source == "test" or (self.source is None and len(data.test.items) > 0)

    def eligible(self, users: Sequence[int], data: Dataset) -> list[int]:
        """Those who have something to be ranked."""
        able = data.test.lengths > 0 if self.from_test(data) else data.train.lengths < data.n_items
        if not (found := [user for user in users if able[user]]):
            raise InputError(
                "None of the users has a test item to rank. Choose another data.split, or set "
                'candidates.source = "recommender".'
            )
        return found


def make_slates(
    settings: CandidateSettings, users: Sequence[int], model: Model, data: Dataset, seed: int
) -> Mapping[int, Slate]:
    eligible = np.array(settings.eligible(users, data))
    rngs = [np.random.default_rng(derive_seed(seed, "candidates", user)) for user in eligible.tolist()]
    if settings.from_test(data):
        pools = [
            _test_among_unseen(user, settings, data, rng) for user, rng in zip(eligible, rngs, strict=True)
        ]
    else:
        best = Rankings.of(model, data, settings.size, eligible)
        pools = [best.top(user, settings.size)[0] for user in eligible.tolist()]
    shuffled = {
        user: rng.permutation(items)
        for user, items, rng in zip(eligible.tolist(), pools, rngs, strict=True)
        if len(items)
    }
    if not shuffled:
        raise InputError("The recommender has nothing on these users: for each, its best scores are tied.")
    scores = score_items(model, np.array(list(shuffled)), pad(list(shuffled.values())), data.n_items)
    return {
        user: Slate(user, data.train.of(user), items, row[: len(items)])
        for (user, items), row in zip(shuffled.items(), scores, strict=True)
    }


def _test_among_unseen(
    user: int, settings: CandidateSettings, data: Dataset, rng: "np.random.Generator"
) -> Indices:
    positives = rng.permutation(data.test.of(user))[: settings.positives]
    known = np.concatenate([split.of(user) for split in (data.train, data.validation, data.test)])
    drawn = rng.choice(data.n_items, min(data.n_items, settings.size + len(known)), replace=False)
    return np.concatenate([positives, drawn[~np.isin(drawn, known)]])[: settings.size]
