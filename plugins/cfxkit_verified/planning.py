"""Chooses the set to try next, and the best of those that were tried."""

import numpy as np
from attrs import frozen

from cfxkit import Candidate, Floats, Indices
from cfxkit_verified.forecast import TESTED_DOUBT, UNTESTED_DOUBT, Forecast, below

_FIRST_PLACE_WORTH = 0.15
"""What it is worth, beside a set that holds, that its replacement also comes first."""
_CONTENDERS = 12
_RIVALS_WEIGHED = 12


@frozen
class Planner:
    """A set is worth its chance of holding, plus some of its chance of first place, less its items' cost."""

    max_size: int
    item_cost: float
    only_rival: int | None = None

    def best_sets(self, forecast: Forecast, count: int) -> list[tuple[int, ...]]:
        """The `count` most promising sets, each for another rival; empty where there are fewer."""
        gains, rivals = forecast.gains(), self._rivals(forecast)
        order, totals = self._prefixes(forecast, gains, rivals)
        sizes = np.arange(1, order.shape[1] + 1)
        chance = forecast.chance(totals, rivals[:, None], UNTESTED_DOUBT)
        reach = _reach(totals, forecast.lead[rivals, None])
        rough = _working_first(chance - self.item_cost * sizes, reach)
        shortlist = np.argsort(-rough.max(1), kind="stable")[:_RIVALS_WEIGHED]
        rivals, order = rivals[shortlist], order[shortlist]
        totals, chance = totals[shortlist], chance[shortlist]

        contenders = np.argsort(forecast.lead, kind="stable")[:_CONTENDERS]
        after = gains[contenders][:, order].cumsum(-1) - forecast.lead[contenders, None, None]
        after[contenders[:, None] == rivals] = -np.inf
        margins = totals - forecast.lead[rivals, None] - after.max(0)
        worth = _working_first(
            self._worth(chance, margins / forecast.noise[rivals, None], sizes), reach[shortlist]
        )
        sets = [
            tuple(sorted(order[rival, : worth[rival].argmax() + 1].tolist()))
            for rival in np.argsort(-worth.max(1), kind="stable")
        ]
        return [*dict.fromkeys(sets), *[()] * count][:count]

    def sees_a_way(self, forecast: Forecast) -> bool:
        """Whether some set is still expected to work."""
        rivals = self._rivals(forecast)
        totals = self._prefixes(forecast, forecast.gains(), rivals)[1]
        return bool(_reach(totals, forecast.lead[rivals, None]).max() > 1)

    def passed(self, forecast: Forecast, retrained: bool) -> list[Candidate]:
        """Each tried set that held, with its best rival, best first."""
        found, rivals, gains = [], self._rivals(forecast), forecast.gains()
        for test in forecast.tried(retrained):
            if not len(held := rivals[forecast.holds(test)[rivals]]):
                continue
            after = test.gains - forecast.lead
            runner_up, winner = np.sort(after)[-2:]
            margins = after[held] - np.where(after[held] == winner, runner_up, winner)
            chance = forecast.chance(gains[held][:, test.removed].sum(1), held, TESTED_DOUBT)
            worth = self._worth(chance, margins / forecast.noise[held], len(test.removed))
            found.append((worth.max(), forecast.candidate(test, held[worth.argmax()])))
        return [candidate for _, candidate in sorted(found, key=lambda pair: -pair[0])]

    def _worth(self, chance: Floats, margin: Floats, size: Indices | int) -> Floats:
        """`margin` is the rival's lead over the best other item, in units of noise."""
        return chance * (1 + _FIRST_PLACE_WORTH * below(margin)) - self.item_cost * size

    def _rivals(self, forecast: Forecast) -> Indices:
        return np.arange(1, len(forecast.items)) if self.only_rival is None else np.array([self.only_rival])

    def _prefixes(self, forecast: Forecast, gains: Floats, rivals: Indices) -> tuple[Indices, Floats]:
        """[rivals, size limit] removable positions by falling gain, and the gain of each prefix."""
        removable = np.flatnonzero(forecast.query.removable)
        order = removable[np.argsort(-gains[rivals][:, removable], axis=1)[:, : self.max_size]]
        return order, gains[rivals[:, None], order].cumsum(1)


def _reach(gains: Floats, leads: Floats) -> Floats:
    """The share of a lead that a gain closes; 0 for a rival that wins by drift alone."""
    return gains / np.where(leads > 0, leads, np.inf)


def _working_first(worth: Floats, reach: Floats) -> Floats:
    """Sets expected to work, by worth. Then the others by reach, as the closest is the one to learn from."""
    return np.where(reach > 1, worth, worth.min() - 2 + reach)
