"""What each kind of component must do. Components take batches, and answer once per user, in order."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeVar

from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.components.records import Candidate, Filtering, Outcome, Proposal, Query, Ranking, Slate
from cfxkit.data.dataset import Dataset
from cfxkit.models.capabilities import (
    Capability,
    Model,
)

if TYPE_CHECKING:
    from cfxkit.components.context import Context


_Answer = TypeVar("_Answer")


@frozen
class Costs:
    """Rough seconds on two cores, for `cfxkit check`."""

    fit: float
    score_user: float
    influence_user: float = 0
    retrain_step: float = 0
    retrain_steps: int = 0
    """The default length of a retraining."""


class Recommender(Protocol):
    """It may add:

    - `plan(data) -> Costs`, which also raises `InputError` for data that it cannot use;
    - `identity(data)`: a text that changes whenever the model does, if its options and code do not show that;
    - `arranges = True` and `arrange(log, split) -> Log`, to filter and split the log as its training did.
    """

    offers: ClassVar[frozenset[Capability]]

    def fit(self, context: "Context") -> Model: ...

    def load(self, folder: Path, data: Dataset) -> Model: ...


class Cohort(Protocol):
    def members(self, context: "Context") -> Indices:
        """The cohort's users, most typical of it first."""


class HistoryFilter(Protocol):
    """With `depth = 0` it gets no ranking, runs before training, and is not repeated for another model."""

    def keep(self, queries: Sequence[Query], context: "Context") -> Sequence[Mask | Filtering]:
        """By user, which items of `history` stay removable, or an account of those that do not."""


class Generator(Protocol):
    """Proposes sets. Like a filter or a selector, it may also have:

    - `needs`: the capabilities that it uses, or a tuple of such sets of which the first on offer is granted;
    - `depth`: the length of ranking that it wants;
    - `whole_run`: true to get all users in one batch, as sharing retrainings requires; or the name of a
      capability, to get them only where that is granted;
    - `batch_users`: how many users it wants at a time, if not 256;
    - `retrainings`: how many it asks for, for `cfxkit check`;
    - `validate(data)`: raises `InputError`, before any training, for options that do not fit the data.
    """

    def generate(self, queries: Sequence[Query], context: "Context") -> Sequence[Proposal]: ...


class Selector(Protocol):
    """Chooses a set. It is asked only about users who have a candidate."""

    def select(
        self, queries: Sequence[Query], proposals: Sequence[Proposal], context: "Context"
    ) -> Sequence[Candidate | None]: ...


class ReasonSelector(Protocol):
    """Chooses from `context.reasons`.

    It may add `fit(context)`, whose mapping of arrays and JSON values is cached and comes back as
    `context.fitted`. Changing an option that it lists in `inference_options` does not repeat the fit.
    """

    def choose(self, slates: Sequence[Slate], context: "Context") -> Sequence[Sequence[int]]:
        """By user, reasons of the pool, best first."""


class Ranker(Protocol):
    """With `needs_reasons = False` it may be the whole of a method, and then gets no reasons."""

    def rank(
        self, slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: "Context"
    ) -> Sequence[Ranking]:
        """A user may have edited the reasons, so they need not be the pool's."""


class QualityMetric(Protocol):
    """A mean over users. It may add a `label` for its rows, and `note(context)`, which is shown with them."""

    measures: ClassVar[Literal["counterfactual", "reasons"]]

    def per_user(self, outcomes: Sequence[Any], context: "Context") -> Floats:
        """[users], from `Outcome`s or from found `ReasonOutcome`s; NaN where one does not count."""


class BiasMetric(Protocol):
    """A mean over users who have an explanation, or a function of several such means.

    For the latter, add `summarise(means)`, from [..., m] to [...]. `caveat(means)` may return a sentence
    that says why the value must not be used to rank methods.
    """

    def per_user(self, outcomes: Sequence[Outcome], context: "Context") -> Floats:
        """[users], or [users, m] with `summarise`; that may be a SciPy CSR array."""


def per_user(method: Callable[..., _Answer]) -> Callable[..., list[_Answer]]:
    """Turn a method written for one user, such as `generate(self, query, context)`, into the batch form."""

    @functools.wraps(method)
    def batched(self: Any, *arguments: Any) -> list[_Answer]:
        *batches, context = arguments
        return [method(self, *one, context) for one in zip(*batches, strict=True)]

    return batched
