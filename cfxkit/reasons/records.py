"""What the components of a reasons method pass each other. Users and items are dense indices here."""

from attrs import frozen

from cfxkit.arrays import Floats, Indices
from cfxkit.records import Status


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
