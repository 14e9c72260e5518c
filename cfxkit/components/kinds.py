"""A base class for each kind of component, with every member that cfxkit reads and its default.

A class need not inherit from one: its members are read against the same defaults. Methods take a batch, and
answer once for each entry, in order. `per_user` adapts a method that is written for one entry.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, TypeVar

from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.components.context import Context
from cfxkit.components.records import Candidate, Filtering, Outcome, Proposal, Query, Ranking, Slate
from cfxkit.data.dataset import Dataset
from cfxkit.data.source import Identifiable, Log
from cfxkit.models.model import Model

_Answer = TypeVar("_Answer")

Needs = Set[str] | Sequence[Set[str]]


@frozen
class Costs:
    """Rough seconds on two cores, for `cfxkit check`."""

    fit: float
    score_user: float
    influence_user: float = 0
    retrain_step: float = 0
    retrain_steps: int = 0
    """The default length of a retraining."""


class Recommender(Identifiable, ABC):
    """Trains a `Model`, or brings one that was trained elsewhere."""

    __slots__ = ()

    offers: Set[str] = frozenset()
    """The capabilities of its model: any of "what-if", "influence", "refit", "retrain" and "gradient"."""
    takes_weights: bool = False
    """Whether it reads `data.train.weights`. If not, the data is prepared without weights."""
    takes_repeats: bool = False
    """Whether it reads sequences that repeat an item. If not, repeats are merged."""
    arranges: bool = False
    """Whether `arrange` filters and splits the log, in place of the `[data]` options."""

    @abstractmethod
    def fit(self, context: Context) -> Model:
        """Train on `context.data.train`."""

    @abstractmethod
    def load(self, folder: Path, data: Dataset) -> Model:
        """Restore what the model's `save` wrote."""

    def plan(self, data: Dataset) -> Costs | None:
        """Estimate the time, or raise `InputError` for data that it cannot use."""
        return None

    def known_items(self) -> Sequence[Any]:
        """The item IDs of a model from elsewhere. They join the catalogue even if the log lacks them."""
        return ()

    def arrange(self, log: Log, split: bool) -> Log:
        """With `arranges`: the log as its training filtered it and, if asked to, split it."""
        return log


class Reader(Identifiable, ABC):
    """A component that may use the trained model."""

    __slots__ = ()

    needs: Needs = frozenset()
    """The capabilities that it uses. Of a tuple of such sets, the first that the model offers is granted."""

    def validate(self, data: Dataset) -> None:
        """Raise `InputError`, before any training, for options that do not fit the data."""


class _Step(Reader):
    """A step of a method."""

    __slots__ = ()

    depth: int = 1
    """The length of `query.ranking`. A filter with 0 runs before training, once for each user."""
    batch_users: int = 256
    """How many users it gets at a time. A batch goes to a worker whole, and survives an interruption."""
    whole_run: bool | str = False
    """True to get all users in one call; or a capability's name, to get them only where that is granted."""
    retrainings: int = 0
    """How many retrainings it asks for, which `cfxkit check` counts in its estimate."""
    samples: int = 0
    """How many edited histories it scores for each query, for the same estimate."""


class Cohort(Reader):
    """A group of users that is also measured by itself."""

    __slots__ = ()

    @abstractmethod
    def members(self, context: Context) -> Indices:
        """The cohort's users, most typical of it first."""


class HistoryFilter(_Step):
    """Narrows which items an explanation may use."""

    __slots__ = ()

    @abstractmethod
    def keep(self, queries: Sequence[Query], context: Context) -> Sequence[Mask | Filtering]:
        """By query, which items of `history` stay removable, or an account of those that do not."""


class Generator(_Step):
    """Proposes sets of items that explain a recommendation."""

    __slots__ = ()

    last_rank: int | None = None
    """If its question has no meaning below some place of the list, a run leaves out the items after that."""

    @abstractmethod
    def generate(self, queries: Sequence[Query], context: Context) -> Sequence[Proposal]:
        """A proposal for each query. A user has several queries where several items are explained."""


class Selector(_Step):
    """Chooses one of the generator's sets."""

    __slots__ = ()

    @abstractmethod
    def select(
        self, queries: Sequence[Query], proposals: Sequence[Proposal], context: Context
    ) -> Sequence[Candidate | None]:
        """It is asked only about queries that have a set."""


class ReasonSelector(_Step):
    """Chooses each user's reasons from `context.reasons`."""

    __slots__ = ()

    inference_options: Collection[str] = ()
    """The options that `fit` does not read, so that changing one does not repeat it."""

    @abstractmethod
    def choose(self, slates: Sequence[Slate], context: Context) -> Sequence[Sequence[int] | Indices]:
        """By user, reasons of the pool, best first."""

    def fit(self, context: Context) -> Mapping[str, Any]:
        """Learn what `choose` needs. Its arrays and JSON values are cached, and become `context.fitted`."""
        return {}


class Ranker(_Step):
    """Orders each user's candidate items by their reasons."""

    __slots__ = ()

    needs_reasons: bool = True
    """If not, it may be the whole of a method, and then gets no reasons."""

    @abstractmethod
    def rank(
        self, slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: Context
    ) -> Sequence[Ranking]:
        """A user may have edited the reasons, so they need not be the pool's."""


class _Metric(Reader):
    __slots__ = ()

    label: str | None = None
    """What its rows are called, if not by the component's name."""


class QualityMetric(_Metric):
    """A mean over users. The first line of its docstring describes it in the report."""

    __slots__ = ()

    measures: str = "counterfactual"
    """The kind of method that it measures: "counterfactual" or "reasons"."""

    @abstractmethod
    def per_user(self, outcomes: Sequence[Any], context: Context) -> Floats | Sequence[float]:
        """[outcomes], from `Outcome`s or from found `ReasonOutcome`s; NaN where one does not count."""

    def note(self, context: Context) -> str | None:
        """A remark that is shown with its rows."""
        return None


class BiasMetric(_Metric):
    """A mean over users who have an explanation, or a function of several such means."""

    __slots__ = ()

    @abstractmethod
    def per_user(self, outcomes: Sequence[Outcome], context: Context) -> Floats | Sequence[float]:
        """[outcomes]; or [outcomes, m] with `summarise`, which may be a SciPy CSR array."""

    def summarise(self, means: Floats) -> Floats:
        """From means [..., m] to the metric's values [...]."""
        return means[..., 0]

    def caveat(self, means: Floats) -> str | None:
        """A sentence that says why the value must not be used to rank methods, if that is so."""
        return None


def per_user(method: Callable[..., _Answer]) -> Callable[..., list[_Answer]]:
    """Turn a method written for one query, such as `generate(self, query, context)`, into the batch form."""

    @functools.wraps(method)
    def batched(self: Any, *arguments: Any) -> list[_Answer]:
        *batches, context = arguments
        return [method(self, *one, context) for one in zip(*batches, strict=True)]

    return batched
