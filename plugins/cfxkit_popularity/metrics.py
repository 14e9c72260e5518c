"""How far the popularity of explanations lies from that of the histories they come from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen, validators

from cfxkit import BiasMetric, Context, Floats, Indices, Outcome, option
from cfxkit_popularity.cohorts import popular_items

_EPSILON = 1e-10


@frozen
class Epd(BiasMetric):
    """Expected popularity deviation: the mean squared gap between a set's and its history's popularity."""

    def per_user(self, outcomes: Sequence[Outcome], context: Context) -> Floats:
        data = context.data
        items, owners = _removed(outcomes)
        of_sets = np.bincount(owners, data.popularity[items]) / np.bincount(owners)
        return np.square(of_sets - data.history_popularity[[outcome.user for outcome in outcomes]])


@frozen
class _Histograms(BiasMetric):
    bins: int = option(
        10, "Equal bins spanning the users' history items.", validators.ge(2), validators.le(1000)
    )

    def per_user(self, outcomes: Sequence[Outcome], context: Context) -> Floats:
        """[users, 2 x bins]: how many of the history's items, then of the set's, fall in each bin."""
        data = context.data
        rows, owners = data.train.rows(np.array([outcome.user for outcome in outcomes]))
        histories = data.train.items[rows]
        inner_edges = np.histogram_bin_edges(data.popularity[histories], self.bins)[1:-1]
        item_bins = np.searchsorted(inner_edges, data.popularity, side="right")
        counts = [
            np.bincount(users * self.bins + item_bins[items], minlength=len(outcomes) * self.bins)
            for items, users in ((histories, owners), _removed(outcomes))
        ]
        return np.hstack([count.reshape(-1, self.bins) for count in counts]).astype(float)

    def distributions(self, means: Floats) -> tuple[Floats, Floats]:
        # A resample's sums may leave an empty bin a rounding error below zero.
        histories, sets = np.split(means.clip(0), 2, axis=-1)
        return histories / histories.sum(-1, keepdims=True), sets / sets.sum(-1, keepdims=True)


@frozen
class Pds(_Histograms):
    """Popularity distribution similarity: the chi-squared distance between histories and sets."""

    def summarise(self, means: Floats) -> Floats:
        histories, sets = self.distributions(means)
        distance: Floats = (np.square(histories - sets) / (sets + _EPSILON)).sum(-1)
        return distance

    def caveat(self, means: Floats) -> str | None:
        histories, sets = self.distributions(means)
        if ((sets == 0) & (histories > 0)).any():
            return (
                "No removed item falls in one of the popularity bins, so pds divides by almost zero "
                "and cannot rank methods. Compare pjs instead."
            )
        return None


@frozen
class Pjs(_Histograms):
    """The Jensen-Shannon distance, from 0 to 1, between the popularity of histories and of sets."""

    def summarise(self, means: Floats) -> Floats:
        # SciPy's `jensenshannon` gives NaN where rounding leaves the divergence just below zero.
        from scipy.special import rel_entr

        histories, sets = self.distributions(means)
        middle = (histories + sets) / 2
        nats = (rel_entr(histories, middle) + rel_entr(sets, middle)).sum(-1) / 2
        distance: Floats = np.sqrt(nats.clip(0) / np.log(2))
        return distance


@frozen
class Gini(BiasMetric):
    """The Gini coefficient of how often each of the catalogue's items is in a set."""

    def per_user(self, outcomes: Sequence[Outcome], context: Context) -> Any:
        from scipy import sparse

        items, owners = _removed(outcomes)
        return sparse.csr_array((np.ones(len(items)), (owners, items)), (len(outcomes), context.data.n_items))

    def summarise(self, means: Floats) -> Floats:
        count = means.shape[-1]
        weights = 2 * np.arange(count) - count + 1
        gini: Floats = np.sort(means) @ weights / (count * means.sum(-1))
        return gini


@frozen
class LongTail(BiasMetric):
    """The share of a set's items that are not among the popular fifth."""

    def per_user(self, outcomes: Sequence[Outcome], context: Context) -> Floats:
        items, owners = _removed(outcomes)
        return np.bincount(owners, 1 - popular_items(context.data)[items]) / np.bincount(owners)


def _removed(outcomes: Sequence[Outcome]) -> tuple[Indices, Indices]:
    """All removed items, and for each the position of its outcome."""
    sets = [outcome.chosen.removed if outcome.chosen else () for outcome in outcomes]
    items = np.array([item for removed in sets for item in removed])
    return items, np.repeat(np.arange(len(sets)), list(map(len, sets)))
