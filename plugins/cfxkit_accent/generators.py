"""The three generators differ only in the order in which they remove items."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen, validators

from cfxkit import Candidate, Context, Floats, Generator, Proposal, Query, by_length, option, pad
from cfxkit_accent.search import shortest_prefixes

_CELLS_AT_ONCE = 1 << 15


@frozen
class Accent(Generator):
    """ACCENT: remove the items that most favour the recommendation over a rival."""

    k: int = option(5, "Rivals come from ranks 2 to k.", validators.ge(2), validators.le(200))

    needs = frozenset({"influence"})
    batch_users = 1024

    @property
    def depth(self) -> int:  # type: ignore[override]
        return self.k

    def priority(self, on_top: Floats, gains: Floats) -> Floats:
        """Higher goes first and -inf never, from influence on the top item and on the gap to each rival."""
        return np.where(gains > 0, gains, -np.inf)

    def generate(self, queries: Sequence[Query], context: Context) -> list[Proposal]:
        # A missing rival is item 0 at an endless distance.
        items, scores = (
            pad([query.ranking for query in queries]),
            pad([query.scores for query in queries], -np.inf),
        )
        gaps = scores[:, :1].astype(float) - scores[:, 1:]
        influences = context.influence(np.array([query.user for query in queries]), items)
        proposals = [Proposal()] * len(queries)
        for group in by_length([len(query.history) for query in queries], _CELLS_AT_ONCE // self.k):
            influence = pad([influences[at] for at in group])
            removable = pad([queries[at].removable for at in group])[:, None]
            gains = influence[:, :1] - influence[:, 1:]
            priority = np.where(removable, self.priority(influence[:, :1], gains), -np.inf)
            found = shortest_prefixes(gains, gaps[group], priority)
            for at, order, sizes, rivals in zip(
                group.tolist(), found.order, found.sizes.tolist(), found.best_first().tolist(), strict=True
            ):
                history, ranking = queries[at].history, queries[at].ranking.tolist()
                candidates = [
                    Candidate(tuple(history[order[rival, : sizes[rival]]].tolist()), ranking[rival + 1])
                    for rival in rivals
                    if sizes[rival]
                ]
                proposals[at] = Proposal(tuple(candidates), importance=influences[at][0])
        return proposals


@frozen
class Fia(Accent):
    """FIA: remove the items that most raise the recommendation, skipping those that would widen the gap."""

    def priority(self, on_top: Floats, gains: Floats) -> Floats:
        return np.where(gains > 0, on_top, -np.inf)


@frozen
class PureFia(Accent):
    """Pure FIA: remove the items that most raise the recommendation, skipping none."""

    def priority(self, on_top: Floats, gains: Floats) -> Floats:
        return np.broadcast_to(on_top, gains.shape)
