"""Explainers that fit a linear model to the recommendation's score on random parts of the history."""

import math

import numpy as np
from attrs import frozen, validators

from cfxkit import Context, Floats, ImportanceExplainer, Indices, Mask, Query, option, per_user

# Only so that a history longer than the sample still has one answer.
_SHAP_RIDGE = 1e-6
_MOST_FURTHER_PAIRS = 2000


@frozen(kw_only=True, slots=False)
class _Sampled(ImportanceExplainer):
    samples: int = option(
        1000, "Edited histories that are scored for each user.", validators.ge(2), validators.le(100_000)
    )


@frozen(kw_only=True, slots=False)
class LimeRs(_Sampled):
    """LIME-RS: a ridge regression on edited histories, weighted by how like the real one they are."""

    kernel_width: float = option(0.25, "Of the Gaussian weights on cosine distance.", validators.gt(0))
    ridge: float = option(1, "The regression's penalty.", validators.gt(0))

    @per_user
    def importance(self, query: Query, context: Context) -> Floats:
        rng, length = context.rng(query.user), len(query.history)
        sizes = np.append(length, rng.integers(length, size=self.samples - 1))
        kept = _subsets(sizes, length, rng)
        weights = np.exp(-0.5 * np.square((1 - np.sqrt(sizes / length)) / self.kernel_width))
        columns = np.column_stack([kept, context.probe(query).own_scores(kept)])
        centred = columns - np.average(columns, 0, weights)
        return _ridge(centred[:, :-1], centred[:, -1], weights, self.ridge)


@frozen(kw_only=True, slots=False)
class Shap(_Sampled):
    """Kernel SHAP against the empty history. It takes two more samples for each item, or all subsets."""

    @per_user
    def importance(self, query: Query, context: Context) -> Floats:
        rng, length = context.rng(query.user), len(query.history)
        if length <= math.log2(self.samples + 2):
            kept = (np.arange(1, 2**length - 1)[:, None] >> np.arange(length) & 1).astype(bool)
            weights = np.array(
                [1 / (math.comb(length, size) * size * (length - size)) for size in kept.sum(1)]
            )
        else:
            sizes = np.arange(1, length)
            chances = 1 / (sizes * (length - sizes))
            half = _subsets(
                rng.choice(
                    sizes, self.samples // 2 + min(length, _MOST_FURTHER_PAIRS), p=chances / chances.sum()
                ),
                length,
                rng,
            )
            kept, weights = np.vstack([half, ~half]), np.ones(2 * len(half))
        ends = np.array([[False], [True]]).repeat(length, 1)
        scores = context.probe(query).own_scores(np.vstack([ends, kept]))
        # The values must add up to the whole gain, so only their departures from an even share are fitted.
        gain, shares = scores[1] - scores[0], kept.mean(1)
        departures = _ridge(
            kept - shares[:, None],
            scores[2:] - scores[0] - shares * gain,
            weights / weights.sum(),
            _SHAP_RIDGE,
        )
        values: Floats = departures + gain / length
        return values


def _subsets(sizes: Indices, length: int, rng: "np.random.Generator") -> Mask:
    subsets: Mask = rng.permuted(np.arange(length) < sizes[:, None], axis=1)
    return subsets


def _ridge(inputs: Floats, targets: Floats, weights: Floats, penalty: float) -> Floats:
    """Solved on the smaller side, so that a very long history costs no cube."""
    inputs, targets = inputs * np.sqrt(weights)[:, None], targets * np.sqrt(weights)
    rows, columns = inputs.shape
    if rows < columns:
        return inputs.T @ np.linalg.solve(inputs @ inputs.T + penalty * np.eye(rows), targets)
    return np.linalg.solve(inputs.T @ inputs + penalty * np.eye(columns), inputs.T @ targets)
