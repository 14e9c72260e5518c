"""Tries a set for every user at once, and adds what it shows to their forecasts."""

from collections.abc import Sequence

import numpy as np

from cfxkit import Context, Floats, Indices, Trial, pad
from cfxkit_verified.forecast import Forecast, Test

# Noise between seeds dwarfs that between groups, so a search spends its retrainings on seeds.
SEEDS, GROUPS = 4, 4
RETRAININGS_PER_STEP = SEEDS * GROUPS
_REFIT_ERROR = 0.4
"""The share by which a refit's gain misses a retraining's."""
_POOLED_WEIGHT = 6
"""A user's own estimate of noise is blended with everyone's, which counts as this many seeds."""

Positions = Sequence[tuple[int, ...]]
"""By user, positions in the history."""


class Experiments:
    def __init__(self, forecasts: Sequence[Forecast], context: Context) -> None:
        self.forecasts, self._context, self._steps = forecasts, context, 0
        self._users = np.array([forecast.query.user for forecast in forecasts])
        self._items = pad([forecast.items for forecast in forecasts])
        self._group_variance = np.zeros(self._items.shape)
        self._set_slopes(context.refit_slopes(self._users, self._items))

    def refit(self, arms: Sequence[Positions], anchored: bool = False) -> None:
        """Test each arm's sets by refit. Until a retraining has been seen, its placebo gives the leads."""
        trials = self._context.refit(self._users, [self._as_items(sets) for sets in arms], anchored)
        placebo = _leads(trials[0].placebo(self._items))[0]
        for sets, trial in zip(arms, trials, strict=True):
            gains = placebo - _leads(trial.treated(self._items))[0]
            variance = _REFIT_ERROR**2 * (gains**2 + np.mean(gains**2, axis=1, keepdims=True))
            self._record(sets, gains, variance, trial, retrained=False)
        for forecast, lead in zip(self.forecasts, placebo, strict=True):
            if not forecast.placebo_leads:
                forecast.lead = lead[: len(forecast.items)]

    def retrain(self, sets: Positions) -> None:
        """Test the sets by shared retraining, on new seeds."""
        context, self._steps = self._context, self._steps + 1
        trial = context.retrain(self._users, self._as_items(sets), SEEDS, GROUPS, self._steps)
        if self._steps == 1:
            self._set_slopes(trial.refit_slopes(self._items))
        placebos = _leads(trial.placebo(self._items, every_group=True))
        gains = placebos - _leads(trial.treated(self._items))
        variance = gains.var(0, ddof=1)
        self._group_variance += (variance - self._group_variance) / self._steps
        self._record(sets, gains.mean(0), _blend(variance, SEEDS - 1) / SEEDS, trial, retrained=True)
        for at, forecast in enumerate(self.forecasts):
            forecast.placebo_leads += list(placebos[:, at, : len(forecast.items)])
        self._update_leads()

    def _update_leads(self) -> None:
        leads = [np.array(forecast.placebo_leads) for forecast in self.forecasts]
        counts = pad([np.isfinite(own).sum(0) for own in leads], fill=1)
        between_seeds = _blend(pad([np.nanvar(own, 0, ddof=1) for own in leads]), counts - 1)
        settings = self._context.retraining
        # A check averages its seeds, but keeps its groups; and `lead` is itself only a mean of a few seeds.
        variance = between_seeds * (1 / settings.seeds + 1 / counts)
        variance += _blend(self._group_variance, (SEEDS - 1) * self._steps) * GROUPS / settings.groups / 2
        for forecast, own, noise in zip(self.forecasts, leads, np.sqrt(variance) + 1e-9, strict=True):
            forecast.lead, forecast.noise = np.nanmean(own, 0), noise[: len(forecast.items)]

    def _record(
        self, sets: Positions, gains: Floats, variance: Floats, trial: Trial, retrained: bool
    ) -> None:
        for forecast, removed, gain, spread, first in zip(
            self.forecasts, sets, gains, variance, trial.first().tolist(), strict=True
        ):
            if removed:
                count = len(forecast.items)
                forecast.tests.append(Test(removed, gain[:count], spread[:count], first, retrained))

    def _set_slopes(self, influences: Sequence[Floats]) -> None:
        for forecast, influence in zip(self.forecasts, influences, strict=True):
            forecast.slopes = (influence[:1] - influence[: len(forecast.items)]).astype(np.float32)

    def _as_items(self, sets: Positions) -> list[list[int]]:
        return [
            forecast.query.history[list(at)].tolist()
            for forecast, at in zip(self.forecasts, sets, strict=True)
        ]


def _leads(scores: Floats) -> Floats:
    return scores[..., :1] - scores


def _blend(variance: Floats, samples: Indices | int) -> Floats:
    """[users, K] variances from few samples, pulled toward the user's mean over items."""
    pooled = variance.sum(1, keepdims=True) / np.maximum((variance > 0).sum(1, keepdims=True), 1)
    blended: Floats = (samples * variance + _POOLED_WEIGHT * pooled) / (samples + _POOLED_WEIGHT)
    return blended
