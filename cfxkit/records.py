"""What components pass each other. Users and items are dense indices here."""

import operator
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from attrs import evolve, field, frozen

from cfxkit.arrays import Floats, Indices, Mask, among
from cfxkit.data.dataset import Dataset

Status = Literal["found", "none_found", "budget_exhausted", "error"]
Evidence = Literal["none", "estimated", "refit", "retrained", "exact"]


_NO_ITEMS, _NO_SCORES = np.empty(0, np.int64), np.empty(0)


def _items(items: "Iterable[int] | Indices") -> tuple[int, ...]:
    return tuple(map(operator.index, items))


def _item(item: "int | np.integer | None") -> int | None:
    return None if item is None else operator.index(item)


def _numbers(values: "Iterable[float] | Floats") -> tuple[float, ...]:
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)


def _candidates(candidates: "Iterable[Candidate]") -> "tuple[Candidate, ...]":
    return (candidates,) if isinstance(candidates, Candidate) else tuple(candidates)


@frozen(eq=False)
class Query:
    """One user to explain."""

    user: int
    history: Indices
    """The whole training history, oldest first."""
    removable: Mask
    """Which items of `history` the filters left for an explanation to use."""
    ranking: Indices
    """The best unseen items, best first: as many as the component's `depth`, where there are that many."""
    scores: Floats
    above: Indices = _NO_ITEMS
    """Items that rank above the one in question and play no part, when that is not the first."""

    @classmethod
    def whole(
        cls,
        user: int,
        data: Dataset,
        ranking: Indices = _NO_ITEMS,
        scores: Floats = _NO_SCORES,
        above: Indices = _NO_ITEMS,
    ) -> "Query":
        """With all of the user's history removable."""
        history = data.train.of(user)
        return cls(user, history, np.ones(len(history), bool), ranking, scores, above)

    @property
    def removable_items(self) -> Indices:
        """Oldest first."""
        return self.history[self.removable]

    @property
    def recommended(self) -> int:
        return int(self.ranking[0])

    def protecting(self, items: Sequence[int]) -> "Query":
        """The same query with `items` no longer removable."""
        return evolve(self, removable=self.removable & ~among(self.history, items)) if items else self


@frozen
class Drop:
    item: int
    shift: float | None = None
    """The cosine distance by which leaving it out moved the profile."""
    profile: str | None = None
    """The profile without it, and without the items dropped before it."""


@frozen
class Filtering:
    """A filter's answer for one user, where there is more to say than a mask can."""

    drops: tuple[Drop, ...] = ()
    profile: str | None = None
    """The user's taste in words, before anything was dropped."""
    error: str | None = None
    """Why this user could not be worked on."""


@frozen
class Measured:
    """What a search saw of the recommendation's lead over a replacement, for a selector to build on."""

    placebo_leads: tuple[float, ...]
    """The lead in each retraining that left the user's history whole."""
    gain: float
    """How far removing the set cut the lead."""
    gain_variance: float


@frozen
class Candidate:
    """The claim that, without `removed`, `replacement` would beat the recommendation."""

    removed: tuple[int, ...] = field(converter=_items)
    replacement: int | None = field(default=None, converter=_item)
    """None where the set claims no change."""
    evidence: Evidence = "estimated"
    holds: bool | None = None
    """Whether the claim passed the check that `evidence` names; None if it was not checked."""
    comes_first: bool = False
    """Whether every check of the set put `replacement` first among all unseen items."""
    measured: Measured | None = None
    disputed_by: Evidence | None = None
    """Another check of the same set that reached the opposite verdict. Only cfxkit itself sets this."""


@frozen
class Proposal:
    """A generator's answer for one user."""

    candidates: tuple[Candidate, ...] = field(default=(), converter=_candidates)
    """Most favoured first; empty where none was found."""
    exhausted: bool = False
    """Whether the search stopped because its budget ran out."""
    error: str | None = None
    """Why this user could not be worked on."""
    protected: tuple[int, ...] = field(default=(), converter=_items)
    """Items that the selector must not bring into a set either."""
    importance: tuple[float, ...] = field(default=(), converter=_numbers)
    """By item of the history, how much it speaks for the recommendation, if the generator can say."""

    @classmethod
    def of(cls, removed: "Sequence[int] | Indices", replacement: int | None = None) -> "Proposal":
        """With one set, or with none if `removed` is empty."""
        return cls([Candidate(removed, replacement)] if len(removed) else [])

    def status(self, chosen: Candidate | None) -> Status:
        if chosen:
            return "found"
        if self.error:
            return "error"
        return "budget_exhausted" if self.exhausted else "none_found"


@frozen
class Verdict:
    """Whether the replacement beat the recommendation once the model had learnt again..."""

    true: bool
    """...without the set;"""
    top1: bool
    """...without the set, coming first among all unseen items as well;"""
    placebo: bool
    """...with the user's history whole;"""
    random: bool = False
    """...without a random set of the same size, if that control was run."""

    @property
    def caused(self) -> bool:
        return self.true and not self.placebo


@frozen
class Outcome:
    """A method's result for one user."""

    user: int
    status: Status
    recommended: int | None = None
    """None where the user has seen every item, or several tie for first place."""
    chosen: Candidate | None = None
    filtered: tuple[int, ...] = ()
    error: str | None = None
    verdict: Verdict | None = None
    filterings: tuple[tuple[str, Filtering], ...] = ()
    """Each filter's name and account, for those that gave one."""
    importance: tuple[float, ...] = ()

    @property
    def removed(self) -> Indices:
        """The chosen set; empty where there is none."""
        return np.array(self.chosen.removed if self.chosen else (), np.int64)
