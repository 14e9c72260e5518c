"""`aligned` on embedding models: moves a set's mean popularity toward the history's, one item at a time."""

import numpy as np
from attrs import frozen

from cfxkit import Floats, Indices
from cfxkit_verified.forecast import TESTED_DOUBT, UNTESTED_DOUBT, Forecast
from cfxkit_verified.moves import joining_pool, list_moves

_MOST_MOVES = 12
_POOL_BANDS = 96
_TRADES = ((1, 1), (0, 1), (1, 0))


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
        return self._of_set(np.array(removed), rival, gains, TESTED_DOUBT)

    def all_help(self, removed: tuple[int, ...], rival: int) -> bool:
        """Whether the removal of each item cuts the lead over the rival."""
        return bool((self.forecast.slopes[rival, list(removed)] > 0).all())

    def improve(
        self, removed: tuple[int, ...], rival: int, gains: Floats, most: int
    ) -> tuple[tuple[int, ...], float]:
        """The best set of up to `most` helpful items that single moves reach from `removed`.

        `gains` [L] are the rival's. The set is empty where no item helps.
        """
        slopes = self.forecast.slopes[rival]
        helpful = self.forecast.query.removable & (slopes > 0) & (gains > 0)
        pool = joining_pool(slopes, helpful, self.offsets, _POOL_BANDS)
        members = np.intersect1d(removed, np.flatnonzero(helpful))
        best = self._of_set(members, rival, gains, UNTESTED_DOUBT) if len(members) else -np.inf
        for _ in range(_MOST_MOVES):
            before = members
            for moves in list_moves(before, pool, _TRADES, most):
                mean_offsets = moves.totals(self.offsets) / moves.size
                worths = self.worth(moves.totals(gains), mean_offsets, rival, UNTESTED_DOUBT)
                if worths.max() > best + 1e-6:
                    members = moves.sets(np.array([worths.argmax()]))[0]
                    best = float(worths.max())
            if members is before:
                break
        return tuple(sorted(members.tolist())), best

    def _of_set(self, members: Indices, rival: int, gains: Floats, doubt: float) -> float:
        return float(self.worth(gains[members].sum(), self.offsets[members].mean(), rival, doubt))
