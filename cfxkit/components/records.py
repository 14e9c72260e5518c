"""What components pass each other. Users and items are dense indices here."""

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from attrs import evolve, field, frozen

from cfxkit.base.arrays import Floats, Indices, Mask, among
from cfxkit.data.dataset import Dataset
from cfxkit.models.capabilities import Evidence

if TYPE_CHECKING:
    pass


Status = Literal["found", "none_found", "budget_exhausted", "error"]


_NO_ITEMS, _NO_SCORES = np.empty(0, np.int64), np.empty(0)

EVERYONE = "all"
"""The cohort of all users asked about, and the label of a user who is in no other."""
MODEL_PREFIX = "model:"
"""Starts the `method` of metric rows that are about recommendation accuracy."""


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


@frozen(eq=False)
class Slate:
    """One user's candidates. Which of them are held-out positives is kept from components."""

    user: int
    history: Indices
    """The training history, oldest first. It shares no item with the candidates."""
    candidates: Indices
    """In random order."""
    scores: Floats
    """The recommender's, for selectors. Rankers get zeros, so that a ranking follows from the reasons."""

    def ordered_by(self, scores: Floats) -> tuple[int, ...]:
        """The candidates, best first. Their order is random, so ties fall at random."""
        return tuple(self.candidates[(-scores).argsort(kind="stable")].tolist())


@frozen
class Ranking:
    """A ranker's answer for one user."""

    items: tuple[int, ...] = ()
    """The candidates, best first; or none, where the ranker has nothing usable. That counts as a miss."""
    support: tuple[int | None, ...] = ()
    """For the first items, the position of the reason that most supports each."""
    error: str | None = None
    """Why this user could not be worked on this time."""
    unmatched: tuple[int, ...] = ()
    """The positions of the reasons that match nothing. They are named as such, and never cited."""


@frozen(eq=False)
class ReasonOutcome:
    """A reasons method's result for one user."""

    slate: Slate
    positives: tuple[int, ...]
    reasons: tuple[str, ...]
    ranking: Ranking
    control: Ranking | None = None
    """The ranking from as many random reasons."""

    @property
    def user(self) -> int:
        return self.slate.user

    @property
    def status(self) -> Status:
        if self.ranking.items:
            return "found"
        return "error" if self.ranking.error else "none_found"

    @property
    def unmatched(self) -> list[str]:
        return [self.reasons[at] for at in self.ranking.unmatched]

    @property
    def support(self) -> dict[int, str]:
        pairs = zip(self.ranking.items, self.ranking.support, strict=False)
        return {item: self.reasons[at] for item, at in pairs if at is not None}


@frozen
class Given:
    """The reasons for one interaction."""

    user: int
    item: int
    sentences: Sequence[str] = ()
    error: str | None = None
    """Why they could not be had this time."""
