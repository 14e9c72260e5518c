"""How well a model ranks held-out items among sampled ones."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from cfxkit.arrays import Floats, Indices, spans
from cfxkit.config.pipeline import EVERYONE, MODEL_PREFIX
from cfxkit.data.dataset import Dataset
from cfxkit.data.histories import Histories
from cfxkit.data.sampling import UnseenSampler
from cfxkit.evaluation.resampling import Resampler
from cfxkit.protocols import Model
from cfxkit.ranking import score_items
from cfxkit.results import Measurement
from cfxkit.seeds import derive_seed

_NEGATIVES = 100
_CUTOFF = 10
_ROWS_AT_ONCE = 8192


class SampledRanking:
    """Each held-out item against 100 items, drawn with replacement, that its user has in no split."""

    def __init__(self, held_out: Histories, others: Sequence[Histories], n_items: int, seed: int) -> None:
        known = [held_out, *others]
        users = np.concatenate([part.users for part in known])
        items = np.concatenate([part.items for part in known])
        self._sampler = UnseenSampler(users, items, held_out.n_users, n_items)
        self._held_out = held_out.where(self._sampler.unseen_counts[held_out.users] > 0)
        self._seed = seed

    def __len__(self) -> int:
        return len(self._held_out.items)

    def measure(self, score_items: Callable[[Indices, Indices], Floats]) -> dict[str, Floats]:
        """nDCG@10 and HR@10 of each user with a held-out item. Every call sees the same draws."""
        rng = np.random.default_rng(self._seed)
        held = self._held_out
        ranks = np.empty(len(self))
        for span in spans(len(self), _ROWS_AT_ONCE):
            items = np.hstack([held.items[span, None], self._sampler.draw(held.users[span], _NEGATIVES, rng)])
            scores = score_items(held.users[span], items)
            target = scores[:, :1]
            sampled = scores[:, 1:]
            # Ties fall at random, so that a model which scores everything alike does no better than chance.
            ties = (sampled == target).sum(1)
            ranks[span] = (~(sampled <= target)).sum(1) + np.floor(rng.random(len(ties)) * (ties + 1))
        hits = ranks < _CUTOFF
        counted = held.lengths > 0
        return {
            f"{name}@{_CUTOFF}": np.bincount(held.users, gains, held.n_users)[counted] / held.lengths[counted]
            for name, gains in (("ndcg", hits / np.log2(ranks + 2)), ("hr", hits))
        }


def measure_accuracy(name: str, model: Model, data: Dataset, seed: int) -> list[Measurement]:
    """The model's and the popularity ranking's, on the test split; nothing where that is empty."""
    seed = derive_seed(seed, "accuracy")
    task = SampledRanking(data.test, [data.train, data.validation], data.n_items, seed)
    results = [
        (name, task.measure(partial(score_items, model, n_items=data.n_items))),
        ("popularity", task.measure(lambda users, items: data.popularity[items])),
    ]
    interval = Resampler(seed).interval
    return [
        Measurement(MODEL_PREFIX + ranker, EVERYONE, metric, *interval(values[:, None]), len(values))
        for ranker, metrics in results
        for metric, values in metrics.items()
        if len(values)
    ]
