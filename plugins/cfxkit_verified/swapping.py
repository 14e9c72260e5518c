"""Moves a set's mean popularity toward the history's, one swap or addition at a time."""

import numpy as np
from attrs import frozen

from cfxkit import Floats, Indices
from cfxkit_verified.forecast import TESTED_DOUBT, UNTESTED_DOUBT, Forecast

_MOST_MOVES = 12
_OUTSIDERS = 96
"""Of a long history, this many items with most gain may join, and this many spread over popularity."""


@frozen(eq=False)
class Fit:
    """A set is worth its chance of holding, less a price for its squared distance from the user's taste."""

    forecast: Forecast
    offsets: Floats
    """[L] each item's popularity minus the history's mean."""
    price: float

    def worth(self, gain: Floats, offset: Floats, rival: int, doubt: float) -> Floats:
        """For sets with these total gains and mean offsets."""
        forecast = self.forecast
        # Chances are flat far from the mark, so a shortfall itself costs too.
        shortfall = np.maximum(forecast.lead[rival] - gain, 0) / forecast.noise[rival]
        worth: Floats = forecast.chance(gain, rival, doubt) - shortfall - self.price * offset**2
        return worth

    def of_tested(self, removed: tuple[int, ...], rival: int, gains: Floats) -> float:
        members = list(removed)
        return float(self.worth(gains[members].sum(), self.offsets[members].mean(), rival, TESTED_DOUBT))

    def improve(
        self, removed: tuple[int, ...], rival: int, gains: Floats, most: int
    ) -> tuple[tuple[int, ...], float]:
        """The best set that single moves reach from `removed`, with `gains` [L] and at most `most` items."""
        members, pool, offsets = np.array(removed), self._pool(gains), self.offsets
        best = float(self.worth(gains[members].sum(), offsets[members].mean(), rival, UNTESTED_DOUBT))
        for _ in range(_MOST_MOVES):
            inside = np.zeros(len(gains), bool)
            inside[members] = True
            if not len(outside := pool[~inside[pool]]):
                break
            # Rows are the member that leaves, with a last row for none; columns are the item that joins.
            rows = len(members) + (len(members) < most)
            sizes = np.append(np.full(len(members), len(members)), len(members) + 1)[:rows, None]
            gain, offset = (
                values[members].sum() - np.append(values[members], 0)[:rows, None] + values[outside]
                for values in (gains, offsets)
            )
            worths = self.worth(gain, offset / sizes, rival, UNTESTED_DOUBT)
            leaves, joins = np.unravel_index(worths.argmax(), worths.shape)
            if worths[leaves, joins] <= best + 1e-6:
                break
            members = np.append(members[np.arange(len(members)) != leaves], outside[joins])
            best = float(worths[leaves, joins])
        return tuple(sorted(members.tolist())), best

    def _pool(self, gains: Floats) -> Indices:
        removable = np.flatnonzero(self.forecast.query.removable)
        if len(removable) <= 2 * _OUTSIDERS:
            return removable
        strata = np.array_split(removable[np.argsort(self.offsets[removable], kind="stable")], _OUTSIDERS)
        strongest = removable[np.argsort(-gains[removable], kind="stable")[:_OUTSIDERS]]
        return np.union1d(strongest, [stratum[gains[stratum].argmax()] for stratum in strata])
