"""What it takes for items to leave the top of a list, and plans for that from first-order effects.

Shapes: K items, of which the first are the targets and the rest are rivals; L history items.
"""

import numpy as np
from attrs import frozen

from cfxkit import Candidate, Floats, Indices, Mask, Query

TIE = 1e-5
"""Scores that differ by less than this share of their size count as equal."""
_BEAM_WIDTH = 4


@frozen(eq=False)
class Departure:
    """The aim that at least `count` of the `targets` leave the first `top` items."""

    query: Query
    top: int
    targets: Indices
    count: int
    whole_list: bool

    @classmethod
    def of(cls, query: Query, top: int, min_leaving: int | None = None) -> "Departure":
        """For the query's item, or with `min_leaving` for the list that starts with it."""
        if min_leaving is None:
            return cls(query, top, query.ranking[:1], 1, whole_list=False)
        return cls(query, top, query.ranking[:top], min_leaving, whole_list=True)

    @property
    def is_possible(self) -> bool:
        """Whether enough targets are in the top. A list is the concern of a user's first query only."""
        last_rank = 1 if self.whole_list else self.top
        return self.query.rank <= last_rank and len(self.targets) >= self.count

    def contenders(self, scores: Floats, rival_count: int) -> Indices:
        """[K] the targets, and then the eligible items that are best by `scores` [all items]."""
        best = np.argsort(-scores, kind="stable")[: len(self.targets) + self.top + rival_count]
        rivals = best[np.isfinite(scores[best]) & ~np.isin(best, self.targets)]
        return np.append(self.targets, rivals)

    def have_left(self, scores: Floats) -> Mask:
        """[targets] which of them have `top` items clearly ahead, by `scores` [all items]."""
        last_place = np.partition(scores, -self.top)[-self.top]
        left: Mask = last_place - scores[self.targets] > self._tie(last_place)
        return left

    def margins(self, scores: Floats) -> Floats:
        """[n] from `scores` [n, all items]: how far the aim is exceeded, or below 0 how far it is missed."""
        rivals = np.delete(scores, self.targets, axis=1)
        return self.margins_among(np.hstack([scores[:, self.targets], rivals]))

    def margins_among(self, scores: Floats) -> Floats:
        """As `margins`, from `scores` [..., K]."""
        leavers, stayers = self._sides(scores)
        last_place = stayers.min(-1)
        margins: Floats = last_place - leavers.max(-1) - self._tie(last_place)
        return margins

    def plan(self, scores: Floats, slopes: Floats, usable: Mask, most: int, cushion: float = 0) -> Indices:
        """Positions to remove, in order, for a margin above `cushion`; or else those that come closest.

        It is a beam search on `scores` [K] less the `slopes` [K, L] of what is removed. Each step keeps the
        sets that leave the least shortfall: the sum of the leads that leavers still have over their rivals.
        """
        positions = np.flatnonzero(usable)
        effects = slopes[:, positions].T
        beam = np.empty((1, 0), np.int64)
        shortfalls = self._shortfalls(scores[None], cushion)
        for _ in range(min(most, len(positions))):
            after = (scores - effects[beam].sum(1))[:, None] - effects
            extended = self._shortfalls(after, cushion)
            extended[extended >= shortfalls[:, None]] = np.inf
            np.put_along_axis(extended, beam, np.inf, axis=1)
            if np.isinf(extended.min()):
                break
            if extended.min() == 0:
                margins = np.where(extended == 0, self.margins_among(after), -np.inf)
                row, joining = np.unravel_index(margins.argmax(), margins.shape)
                return positions[np.append(beam[row], joining)]
            beam, shortfalls = _best_extensions(beam, extended)
        closest: Indices = positions[beam[0]]
        return closest

    def candidate(self, removed: Indices, left: Mask) -> Candidate:
        """The unchecked claim that without the items `removed`, the targets marked in `left` leave."""
        leaving = self.targets[left] if self.whole_list else ()
        return Candidate(removed, leave_top=self.top, leaving=leaving)

    def _sides(self, scores: Floats) -> tuple[Floats, Floats]:
        """The scores of the `count` lowest targets, and of the `top` best among all other items."""
        targets = np.sort(scores[..., : len(self.targets)])
        others = np.concatenate([targets[..., self.count :], scores[..., len(self.targets) :]], axis=-1)
        return targets[..., : self.count], np.partition(others, -self.top)[..., -self.top :]

    def _shortfalls(self, scores: Floats, cushion: float) -> Floats:
        leavers, stayers = self._sides(scores)
        needed = cushion + self._tie(stayers)
        shortfalls = np.zeros(scores.shape[:-1])
        for leaver in np.moveaxis(leavers, -1, 0):
            shortfalls += np.maximum(leaver[..., None] - stayers + needed, 0).sum(-1)
        return shortfalls

    def _tie(self, scores: Floats) -> Floats:
        tie: Floats = TIE * np.maximum(np.abs(scores), abs(self.query.scores[0]))
        return tie


def _best_extensions(beam: Indices, shortfalls: Floats) -> tuple[Indices, Floats]:
    """The distinct sets with the least `shortfalls` [set of the beam, joining item], and those."""
    best: dict[frozenset[int], tuple[list[int], float]] = {}
    for place in np.argsort(shortfalls, axis=None, kind="stable")[: _BEAM_WIDTH**2].tolist():
        row, joining = divmod(place, shortfalls.shape[1])
        members = [*beam[row].tolist(), joining]
        if len(best) < _BEAM_WIDTH and np.isfinite(shortfalls[row, joining]):
            best.setdefault(frozenset(members), (members, shortfalls[row, joining]))
    sets, values = zip(*best.values(), strict=True)
    return np.array(sets), np.array(values)
