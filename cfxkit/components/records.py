"""What components pass each other. Users and items are dense indices here."""

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from attrs import evolve, field, frozen

from cfxkit.base.arrays import Floats, Indices, Mask, among
from cfxkit.data.dataset import Dataset
from cfxkit.models.checks import Evidence
from cfxkit.models.edits import Edit, as_items

if TYPE_CHECKING:
    pass


Status = Literal["found", "none_found", "budget_exhausted", "error"]
Aim = Literal["overtake", "support", "leave-top"]
LIST_LENGTH = 10
"""Of a list that is shown, unless more items are asked for."""


_NO_ITEMS, _NO_SCORES = np.empty(0, np.int64), np.empty(0)

EVERYONE = "all"
"""The cohort of all users asked about, and the label of a user who is in no other."""
MODEL_PREFIX = "model:"
"""Starts the `method` of metric rows that are about recommendation accuracy."""


def _item(item: "int | np.integer | None") -> int | None:
    return None if item is None else operator.index(item)


def _numbers(values: "Iterable[float] | Floats") -> tuple[float, ...]:
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)


def _candidates(candidates: "Iterable[Candidate]") -> "tuple[Candidate, ...]":
    return (candidates,) if isinstance(candidates, Candidate) else tuple(candidates)


@frozen(eq=False)
class Query:
    """A user, and one item of their list to explain."""

    user: int
    history: Indices
    """The whole training history, oldest first."""
    removable: Mask
    """Which items of `history` the rules and filters left for an explanation to use."""
    ranking: Indices
    """That item and those that follow it: as many as the component's `depth`, where there are that many."""
    scores: Floats
    above: Indices = _NO_ITEMS
    """The items that rank above it, when it is not the first. None of them can be its replacement."""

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

    @property
    def rank(self) -> int:
        """The recommendation's place in the list, from 1."""
        return len(self.above) + 1

    @property
    def key(self) -> tuple[int, int]:
        """Tells it from the same user's other queries."""
        return self.user, self.recommended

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
    """A set of items with a claim about what happens without `removed`, and with `added`.

    The claim is that `replacement` beats the recommendation; or that the set `supports` it; or that it
    leaves the top `leave_top`. A set with none of the three claims nothing.
    """

    removed: tuple[int, ...] = field(converter=as_items)
    replacement: int | None = field(default=None, converter=_item)
    evidence: Evidence = "estimated"
    holds: bool | None = None
    """Whether the claim passed the check that `evidence` names; None if it was not checked."""
    comes_first: bool = False
    """Whether every check of the set put `replacement` first, but for the query's `above`."""
    measured: Measured | None = None
    disputed_by: Evidence | None = None
    """Another check of the same set that reached the opposite verdict. Only cfxkit itself sets this."""
    added: tuple[int, ...] = field(default=(), converter=as_items)
    supports: bool = False
    """Claims that the recommendation's score falls. `removed` then has the strongest item first."""
    thin: bool = False
    """Whether that support rests on few users."""
    leave_top: int | None = None
    """Claims that the recommendation falls out of the first so many items."""
    leaving: tuple[int, ...] = field(default=(), converter=as_items)
    """All the items that do so, for a claim about the list as a whole."""

    @property
    def edit(self) -> Edit:
        return Edit(self.removed, self.added)

    @property
    def aim(self) -> Aim | None:
        if self.supports:
            return "support"
        if self.leave_top is not None:
            return "leave-top"
        return None if self.replacement is None else "overtake"

    def checked(self, evidence: Evidence, holds: bool, comes_first: bool) -> "Candidate":
        return evolve(self, evidence=evidence, holds=holds, comes_first=comes_first)


@frozen
class Proposal:
    """A generator's answer to one query."""

    candidates: tuple[Candidate, ...] = field(default=(), converter=_candidates)
    """Most favoured first; empty where none was found."""
    exhausted: bool = False
    """Whether the search stopped because its budget ran out."""
    error: str | None = None
    """Why this user could not be worked on."""
    protected: tuple[int, ...] = field(default=(), converter=as_items)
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
    """Whether what a claim predicts came about in its check..."""

    true: bool
    """...without the set;"""
    top1: bool
    """...without the set, with the replacement coming first as well;"""
    placebo: bool
    """...with the user's history whole;"""
    random: bool = False
    """...without a random set of the same size, if that control was run."""
    rank: int | None = field(default=None, eq=False)
    """The recommendation's rank without the set. A tie counts against it."""
    level: bool = field(default=False, eq=False)
    """Whether it then only ties with other items."""
    placebo_rank: int | None = field(default=None, eq=False)
    """Its rank after a retraining with the history whole."""

    @property
    def caused(self) -> bool:
        return self.true and not self.placebo


@frozen
class Outcome:
    """A method's result for one user and item."""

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
    rank: int = 1
    """The recommendation's, which tied items share."""
    above: tuple[int, ...] = ()
    rank_alone: int | None = None
    """For a set that supports the recommendation: its rank if that set were the whole history."""

    @property
    def key(self) -> tuple[int, int | None]:
        return self.user, self.recommended

    @property
    def claim(self) -> Candidate:
        """`chosen`, where there is known to be one."""
        assert self.chosen is not None
        return self.chosen

    @property
    def rank_without(self) -> int | None:
        return self.verdict.rank if self.verdict else None

    @property
    def rank_in_placebo(self) -> int | None:
        return self.verdict.placebo_rank if self.verdict else None

    @property
    def rank_fell(self) -> bool:
        """Whether the set's removal took the recommendation below where it is with the history whole."""
        return (self.rank_without or 0) > (self.rank_in_placebo or self.rank)

    @property
    def enough(self) -> bool | None:
        """Whether the set alone keeps it in the top ten, or at its rank if that is lower."""
        return None if self.rank_alone is None else self.rank_alone <= max(LIST_LENGTH, self.rank)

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
