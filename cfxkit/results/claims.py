"""The kinds of claim that methods make. How often a claim holds says nothing across kinds."""

from collections import defaultdict
from collections.abc import Iterable

from attrs import frozen

from cfxkit.components.records import Aim, Candidate
from cfxkit.results.records import Explanation, Run

_ABOUT_HOLDING = frozenset({"caused_rate", "true_rate", "top1_rate", "placebo_rate", "random_rate"})


@frozen
class ClaimKind:
    """What one method's sets claim. It has no aims if the method gave no set that claims anything."""

    aims: tuple[Aim, ...] = ()
    leave_top: int = 0
    """The shortest top that a recommendation is claimed to leave."""
    least_leaving: int = 0
    """For claims about the list as a whole, the fewest items that are claimed to leave."""

    @classmethod
    def of(cls, claims: Iterable[Candidate | Explanation]) -> "ClaimKind":
        made = [claim for claim in claims if claim.aim]
        return cls(
            tuple(sorted({claim.aim for claim in made if claim.aim})),
            min((claim.leave_top for claim in made if claim.leave_top), default=0),
            min((len(claim.leaving) for claim in made if claim.leaving), default=0),
        )

    def __str__(self) -> str:
        """What is claimed to happen without a set."""
        leavers = "the recommendation leaves"
        if self.least_leaving:
            leavers = f"{self.least_leaving:,} or more items leave"
        effects = {
            "overtake": "another item overtakes the recommendation",
            "support": "the recommendation's score falls",
            "leave-top": f"{leavers} the top {self.leave_top:,}",
        }
        return ", or ".join(effects[aim] for aim in self.aims) or "the recommendation changes as claimed"


def claim_kinds(run: Run) -> defaultdict[str, ClaimKind]:
    """By method. One that gives no sets claims nothing."""
    rows = defaultdict(list)
    for row in run.explanations:
        if isinstance(row, Explanation):
            rows[row.method].append(row)
    return defaultdict(ClaimKind, {method: ClaimKind.of(claims) for method, claims in rows.items()})


def comparable(metric: str, first: ClaimKind, second: ClaimKind) -> bool:
    """Whether methods that make these claims may be ranked or tested against each other on `metric`."""
    if metric == "found_rate" and first.aims and second.aims:
        return first == second  # a set is easier to find for a weaker claim
    return metric not in _ABOUT_HOLDING or first == second


def unlike_claims_note(kinds: Iterable[tuple[str, ClaimKind]]) -> str | None:
    """From methods and their claims. None if all claims are of one kind."""
    methods = defaultdict(list)
    for method, kind in kinds:
        if kind.aims:
            methods[kind].append(f"“{method}”")
    if len(methods) < 2:
        return None
    claims = "; ".join(f"for {', '.join(names)}, {kind}" for kind, names in methods.items())
    return (
        "Methods whose claims differ in kind are not ranked or tested against each other on how often they "
        f"find a set or hold. The claim is that, without the set: {claims}."
    )


def items_explained(run: Run) -> int:
    """How many of each user's first items the run explains. It was always one in cfxkit 0.3.0."""
    return int(run.manifest["config"].get("explain", {}).get("top", 1))
