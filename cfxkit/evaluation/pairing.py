"""Paired tests between any two methods of finished runs."""

import numpy as np

from cfxkit.arrays import Floats
from cfxkit.config.pipeline import EVERYONE
from cfxkit.evaluation.resampling import Resampler
from cfxkit.evaluation.scoreboard import paired_test
from cfxkit.results import Comparison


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
