"""What a run gives its user. Users and items carry the IDs of the user's own files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import attrs
import numpy as np
from attrs import field, frozen

from cfxkit.base.arrays import Floats
from cfxkit.base.packing import pack, unpack
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import MODEL_PREFIX, Aim, Candidate, Filtering, Outcome, ReasonOutcome, Status
from cfxkit.data.dataset import Dataset
from cfxkit.models.checks import Evidence
from cfxkit.results.manifest import Manifest
from cfxkit.results.wording import explain_in_words, rank_in_words

if TYPE_CHECKING:
    import pandas as pd


_NO_CLAIM = Candidate((), evidence="none")


@frozen
class DroppedItem:
    item: str
    shift: float | None
    profile: str | None


@frozen
class FilterAccount:
    filter: str
    profile: str | None
    dropped: list[DroppedItem]


@frozen
class Explanation:
    """One method's answer for one user and one item of their list. The manual describes each field."""

    method: str
    user: str
    cohort: str
    status: Status
    text: str
    recommended: str | None
    replacement: str | None
    removed: list[str]
    filtered: list[str]
    evidence: Evidence
    holds: bool | None
    filters: list[FilterAccount] = field(factory=list)
    cited: dict[str, list[str]] = field(factory=dict)
    """By removed item, the reasons given for the user's interaction with it."""
    rank: int | None = None
    rank_without: int | None = None
    added: list[str] = field(factory=list)
    importance: dict[str, float] = field(factory=dict, eq=False)  # its last digits depend on the batch
    """By removed item, how much it speaks for the recommendation, if the generator can say."""
    aim: Aim | None = None
    leave_top: int | None = None
    leaving: list[str] = field(factory=list)
    rank_alone: int | None = None
    enough: bool | None = None
    thin: bool = False

    @classmethod
    def of(
        cls, outcome: Outcome, method: str, cohort: str, data: Dataset, pool: ReasonPool | None = None
    ) -> "Explanation":
        ids = data.item_ids
        claim = outcome.chosen or _NO_CLAIM
        cited = _cited(outcome, data, pool) if pool else {}
        return cls(
            method=method,
            user=data.user_ids[outcome.user],
            cohort=cohort,
            status=outcome.status,
            text=explain_in_words(outcome, data, cited),
            recommended=None if outcome.recommended is None else ids[outcome.recommended],
            replacement=None if claim.replacement is None else ids[claim.replacement],
            removed=[ids[item] for item in claim.removed],
            filtered=[ids[item] for item in outcome.filtered],
            evidence=claim.evidence,
            holds=claim.holds,
            filters=[_account(name, filtering, data) for name, filtering in outcome.filterings],
            cited={ids[item]: sentences for item, sentences in cited.items()},
            rank=None if outcome.recommended is None else outcome.rank,
            rank_without=outcome.rank_without,
            added=[ids[item] for item in claim.added],
            importance=_importance(outcome, data),
            aim=claim.aim,
            leave_top=claim.leave_top,
            leaving=[ids[item] for item in claim.leaving],
            rank_alone=outcome.rank_alone,
            enough=outcome.enough,
            thin=claim.thin,
        )


def _account(name: str, filtering: Filtering, data: Dataset) -> FilterAccount:
    dropped = [DroppedItem(data.item_ids[drop.item], drop.shift, drop.profile) for drop in filtering.drops]
    return FilterAccount(name, filtering.profile, dropped)


def _importance(outcome: Outcome, data: Dataset) -> dict[str, float]:
    if outcome.chosen is None or not len(outcome.importance):
        return {}
    history = data.train.of(outcome.user).tolist()
    return {data.item_ids[item]: outcome.importance[history.index(item)] for item in outcome.chosen.removed}


def _cited(outcome: Outcome, data: Dataset, pool: ReasonPool) -> dict[int, list[str]]:
    removed = outcome.chosen.removed if outcome.chosen else ()
    rows = data.train.find(np.array(outcome.user), np.array(removed, np.int64))
    return {item: given for item, row in zip(removed, rows, strict=True) if (given := pool.given_for(row))}


@frozen
class ReasonExplanation:
    method: str
    user: str
    cohort: str
    status: Status
    text: str
    reasons: list[str]
    history: list[str]
    candidates: list[str]
    positives: list[str]
    ranking: list[str]
    """Unless the status is `found`, this is just the candidates' random order."""
    support: dict[str, str]
    """By item, the reason that most supports it."""
    recommender_ranking: list[str]
    control_ranking: list[str] | None
    """From as many random reasons."""

    @classmethod
    def of(cls, outcome: ReasonOutcome, method: str, cohort: str, data: Dataset) -> "ReasonExplanation":
        def ids(items: Iterable[int]) -> list[str]:
            return [data.item_ids[item] for item in items]

        slate = outcome.slate
        return cls(
            method=method,
            user=data.user_ids[outcome.user],
            cohort=cohort,
            status=outcome.status,
            text=rank_in_words(outcome, data),
            reasons=list(outcome.reasons),
            history=ids(slate.history),
            candidates=ids(slate.candidates),
            positives=ids(outcome.positives),
            ranking=ids(outcome.ranking.items or slate.candidates),
            support={data.item_ids[item]: reason for item, reason in outcome.support.items()},
            recommender_ranking=ids(slate.ordered_by(slate.scores)),
            control_ranking=ids(outcome.control.items) if outcome.control and outcome.control.items else None,
        )


@frozen
class Measurement:
    """A metric over `n` users, with a 95% bootstrap interval. The numbers are None where it is undefined."""

    method: str
    cohort: str
    metric: str
    value: float | None
    low: float | None
    high: float | None
    n: int


def is_accuracy(row: Measurement) -> bool:
    """Whether it is about the recommender's ranking of sampled items."""
    return row.method.startswith(MODEL_PREFIX) and row.metric in ("ndcg@10", "hr@10")


@frozen
class Comparison:
    """A method minus the baseline, over the `n` users who count for both."""

    method: str
    baseline: str
    cohort: str
    metric: str
    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    n: int
    test: Literal["mcnemar", "permutation"]


@frozen
class Caveat:
    """Why one measurement must not be used to rank methods."""

    method: str
    cohort: str
    metric: str
    text: str


@frozen
class LLMForecast:
    """The most that a run asks of one model, if nothing is cached."""

    model: str
    calls: int
    prompt_tokens: int
    answer_tokens: int
    dollars: float | None
    """None where the price is unknown."""

    def __str__(self) -> str:
        price = "price unknown" if self.dollars is None else "free"
        if self.dollars:
            price = f"up to ${max(self.dollars, 0.01):,.2f}"
        return (
            f"{self.model}: up to {self.calls:,} calls, with about {self.prompt_tokens:,} tokens in and "
            f"up to {self.answer_tokens:,} out; {price}"
        )


@frozen
class Plan:
    data: dict[str, int]
    """The numbers of `users` and `items`, and of interactions in `train`, `validation` and `test`."""
    cohorts: dict[str, int]
    """How many users would be explained, by cohort."""
    methods: list[str]
    seconds: float | None
    """A rough time on two cores with an empty cache; None where the recommender gives no estimate.
    It leaves out the LLM's and the embedder's time."""
    llms: Sequence[LLMForecast] = ()
    refusal: str | None = None
    """Why a run would not start: it may need more calls than `llm.max_calls`."""

    dropped: Mapping[str, int] = field(factory=dict)
    """By cause, how many rows of the log were dropped or merged."""
    reads_text: bool = False
    """Whether anything is embedded or sent to an LLM."""

    @property
    def llm_calls(self) -> int:
        return sum(forecast.calls for forecast in self.llms)


@frozen(eq=False)
class UserValues:
    users: Sequence[str]
    columns: Mapping[tuple[str, str], Floats]
    """By method and metric, [users] with NaN where one does not count."""

    @classmethod
    def of(cls, users: Sequence[str], values: Mapping[tuple[str, str], Mapping[str, float]]) -> "UserValues":
        return cls(
            users,
            {key: np.array([own.get(user, np.nan) for user in users], float) for key, own in values.items()},
        )

    def only(self, users: Iterable[str]) -> "UserValues":
        index = {user: at for at, user in enumerate(self.users)}
        rows = [index[user] for user in users]
        return UserValues(
            [self.users[at] for at in rows], {key: own[rows] for key, own in self.columns.items()}
        )

    def to_bytes(self) -> bytes:
        return pack(
            {"users": self.users, "keys": list(self.columns), "values": np.array(list(self.columns.values()))}
        )

    @classmethod
    def load(cls, path: Path) -> "UserValues":
        fields = unpack(path)
        return cls(fields["users"], dict(zip(map(tuple, fields["keys"]), fields["values"], strict=True)))


@frozen(repr=False)
class Run:
    """A finished run."""

    folder: Path
    explanations: Sequence[Explanation | ReasonExplanation]
    metrics: Sequence[Measurement]
    comparisons: Sequence[Comparison]
    manifest: Manifest
    by_user: UserValues = field(eq=False)

    @property
    def caveats(self) -> list[Caveat]:
        return [Caveat(**caveat) for caveat in self.manifest["caveats"]]

    def metric(self, method: str, metric: str, cohort: str = "all") -> Measurement:
        for row in self.metrics:
            if (row.method, row.metric, row.cohort) == (method, metric, cohort):
                return row
        raise KeyError(f"The run has no {metric!r} for the method {method!r} in the cohort {cohort!r}.")

    def frame(
        self, table: Literal["explanations", "metrics", "comparisons", "users"] = "explanations"
    ) -> "pd.DataFrame":
        """`users` has a row for each user and a column for each method and metric that is a plain mean."""
        import pandas as pd

        if table == "users":
            values = pd.DataFrame(self.by_user.columns, pd.Index(self.by_user.users, name="user"))
            return values.rename_axis(columns=["method", "metric"])
        return pd.DataFrame([attrs.asdict(row) for row in getattr(self, table)])

    def __repr__(self) -> str:
        return f"<Run with {len(self.explanations):,} explanations in {self.folder}>"
