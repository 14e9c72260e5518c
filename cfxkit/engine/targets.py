"""What is to be explained: users' lists, and each item of a list as a target."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from attrs import asdict, frozen

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.packing import pack, unpack
from cfxkit.components.records import Query
from cfxkit.data.eligibility import Eligibility
from cfxkit.models.model import Model
from cfxkit.models.ranking import count_chosen, shared_ranks, tied


@frozen(eq=False)
class Target:
    """A user and one item of their list. Each step of a method gets it as a `Query` of its own depth."""

    user: int
    items: Indices
    """The user's best items, which are none before training and for a user without a recommendation."""
    scores: Floats
    place: int = 0
    """Of the item in question, from 0."""
    has_ties: bool = True
    """If it is known that there are none, nothing needs to look for them."""

    @classmethod
    def without_list(cls, user: int) -> "Target":
        return cls(user, np.empty(0, np.int64), np.empty(0))

    @property
    def item(self) -> int | None:
        return int(self.items[self.place]) if len(self.items) else None

    @property
    def rank(self) -> int:
        return shared_ranks(self.scores)[self.place] if self.has_ties and self.place else self.place + 1

    def query(self, depth: int, eligibility: Eligibility, earlier: Query | None = None) -> Query:
        """It shares the arrays of an `earlier` query, if that is of the same user."""
        end = self.place + max(depth, 1)
        if self.has_ties:
            end = max(self.place + 1, count_chosen(self.scores, end))
        if earlier is not None and earlier.user == self.user:
            history = earlier.history
            citable = earlier.removable
        else:
            history = eligibility.data.train.of(self.user)
            citable = eligibility.citable(history)
        ranked = slice(self.place, end)
        return Query(
            self.user, history, citable, self.items[ranked], self.scores[ranked], self.items[: self.place]
        )


@frozen(eq=False)
class TopItems:
    """Some users' best eligible items, best first."""

    users: Indices
    items: Indices
    """[users, depth + 1]: one more shows whether the last place is tied."""
    scores: Floats
    """[users, depth + 1], with -inf where no item is left."""

    @classmethod
    def of(cls, model: Model, eligibility: Eligibility, depth: int, users: Indices) -> "TopItems":
        return cls(users, *model.top_items(users, depth + 1, eligibility))

    @classmethod
    def joined(cls, parts: Sequence["TopItems"]) -> "TopItems":
        return cls(
            np.concatenate([part.users for part in parts]),
            np.vstack([part.items for part in parts]),
            np.vstack([part.scores for part in parts]),
        )

    def targets(self, top: int) -> list[Target]:
        """Each of the first `top` items that the model chose. A user who has none gets one empty target."""
        listed = self.scores > -np.inf
        ties = tied(self.scores[:, :-1], self.scores[:, 1:], np.abs(self.scores[:, :1]))
        has_ties = list(np.any(ties & listed[:, 1:], axis=1))
        targets = []
        for row, (user, length) in enumerate(zip(self.users.tolist(), listed.sum(1).tolist(), strict=True)):
            items = self.items[row, :length]
            scores = self.scores[row, :length]
            count = count_chosen(scores, top) if has_ties[row] else min(length, top)
            targets += [Target(user, items, scores, place, has_ties[row]) for place in range(count)]
            if not count:
                targets.append(Target.without_list(user))
        return targets

    def to_bytes(self) -> bytes:
        return pack(asdict(self, recurse=False))

    @classmethod
    def load(cls, source: Path | bytes) -> "TopItems":
        return cls(**unpack(source))
