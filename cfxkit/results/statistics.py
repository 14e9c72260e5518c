"""Bootstrap intervals and paired tests, for any statistic that is a function of means over users."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cfxkit.base.arrays import Floats, spans
from cfxkit.components.records import EVERYONE
from cfxkit.results.records import Comparison

Summary = Callable[[Floats], Floats]
"""From means [..., m] to values [...]."""

Estimate = tuple[float | None, float | None, float | None]
"""A value and the ends of its 95% interval. Whatever is undefined is None, never NaN or infinite."""

RESAMPLES = 1000
_CELLS_AT_ONCE = 1 << 18


def only_mean(means: Floats) -> Floats:
    return means[..., 0]


class Resampler:
    """Samples of one size share their draws, which are most of the cost."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._counts = functools.lru_cache(maxsize=3)(self._draw_counts)

    @np.errstate(all="ignore")
    def interval(self, values: Floats, summary: Summary = only_mean) -> Estimate:
        """The statistic of `values` [users, m], and the ends of its 95% percentile interval."""
        return _with_interval(summary(values.mean(0)), self._resampled(values, summary))

    @np.errstate(all="ignore")
    def difference(self, first: Floats, second: Floats, summary: Summary) -> Estimate:
        """As `interval`, for the first statistic minus the second, with the same users drawn for both."""
        resampled = self._resampled(first, summary) - self._resampled(second, summary)
        return _with_interval(summary(first.mean(0)) - summary(second.mean(0)), resampled)

    def _resampled(self, values: Floats, summary: Summary) -> Floats:
        return summary(_weighted_means(self._counts(values.shape[0]), values))

    @np.errstate(all="ignore")
    def permutation_p(self, first: Floats, second: Floats, summary: Summary) -> float | None:
        """Two-sided: how often swapping the methods, user by user, gives as large a difference."""
        observed = abs(summary(first.mean(0)) - summary(second.mean(0)))
        if not np.isfinite(observed):
            return None
        users = first.shape[0]
        rng = np.random.default_rng(self._seed)
        packed = rng.integers(256, size=(RESAMPLES, users // 8 + 1), dtype=np.uint8)
        moved = _weighted_means(np.unpackbits(packed, axis=1, count=users), second - first)
        swapped = summary(first.mean(0) + moved) - summary(second.mean(0) - moved)
        # A swap that leaves the statistic undefined is no evidence of a difference.
        as_large = np.isnan(swapped) | (np.abs(swapped) >= observed * (1 - 1e-9))
        return float((1 + as_large.sum()) / (1 + RESAMPLES))

    def _draw_counts(self, users: int) -> NDArray[np.uint8]:
        rng = np.random.default_rng(self._seed)
        counts = np.empty((RESAMPLES, users), np.uint8)
        for row in counts:
            row[:] = np.bincount(rng.integers(users, size=users), minlength=users)
        return counts


def mcnemar_p(first: Floats, second: Floats) -> float:
    """The exact two-sided test for paired yes-or-no results."""
    from scipy.special import bdtr

    gains = int((first > second).sum())
    losses = int((first < second).sum())
    return min(1.0, 2 * float(bdtr(min(gains, losses), gains + losses, 0.5)))


def _with_interval(value: Floats, resampled: Floats) -> Estimate:
    if not np.isfinite(value):
        return None, None, None
    if not np.isfinite(resampled).all():
        return float(value), None, None
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(value), float(low), float(high)


def _weighted_means(weights: NDArray[np.uint8], values: Floats) -> Floats:
    blocks = spans(len(weights), max(16, _CELLS_AT_ONCE // values.shape[0]))
    return np.concatenate([weights[span].astype(float) @ values / values.shape[0] for span in blocks])


def compare_users(
    metric: str, names: tuple[str, str], first: Floats, second: Floats, resampler: Resampler
) -> Comparison | None:
    """From [users] values with NaN for those who do not count. None where no user counts for both."""
    both = np.isfinite(first) & np.isfinite(second)
    if not both.any():
        return None
    values = np.stack([first[both], second[both]])[..., None]
    is_rate = bool(np.isin(values, (0, 1)).all()) and (metric.endswith("_rate") or metric.startswith("hit@"))
    return paired_test((*names, EVERYONE, metric), values[0], values[1], resampler, is_rate)


def paired_test(
    labels: tuple[str, str, str, str],
    first: Floats,
    second: Floats,
    resampler: Resampler,
    is_rate: bool,
    summary: Summary = only_mean,
) -> Comparison | None:
    """From [users, m] values of the same users. None where the metric is undefined for either method."""
    difference, low, high = resampler.difference(first, second, summary)
    if difference is None:
        return None
    users = first.shape[0]
    if is_rate:
        return Comparison(*labels, difference, low, high, mcnemar_p(first, second), users, "mcnemar")
    p = resampler.permutation_p(first, second, summary)
    return Comparison(*labels, difference, low, high, p, users, "permutation")
