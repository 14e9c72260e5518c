"""The one object through which components reach what they share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from attrs import field, frozen

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.devices import DeviceChoice, resolve_device
from cfxkit.base.errors import ComponentError
from cfxkit.base.hashing import derive_seed
from cfxkit.base.jobs import Jobs
from cfxkit.base.progress import Progress
from cfxkit.components.pool import ReasonPool
from cfxkit.components.probe import Probe
from cfxkit.components.records import Outcome, Query
from cfxkit.data.dataset import Dataset
from cfxkit.llm.client import LLM, LLMs
from cfxkit.llm.embedder import DEFAULT_EMBEDDER, embed
from cfxkit.llm.settings import LLMSettings
from cfxkit.models.capabilities import Capability, Gradient, Influence, Model, Refit, WhatIf
from cfxkit.models.trials import Retrainer, RetrainSettings, Sets, Trial, deal, refit_trials, retrain_trials

if TYPE_CHECKING:
    from torch import Tensor


@frozen(eq=False)
class Context:
    """The model itself stays out of reach: a component gets the capabilities that it declares in `needs`."""

    data: Dataset
    seed: int = 0
    """This component's own, derived from the pipeline's."""
    progress: Progress = field(factory=lambda: Progress(visible=False))
    outcomes: Mapping[str, Mapping[int, Outcome]] = field(factory=dict)
    """By method and user, the results of the methods that this component's options name."""
    retraining: RetrainSettings = field(factory=RetrainSettings)
    _model: Model | None = None
    _granted: frozenset[Capability] = frozenset()
    slate_size: int = 20
    """The most candidates that a reasons method ranks for a user."""
    fitted: Mapping[str, Any] = field(factory=dict)
    """For a selector of reasons, what its own `fit` returned."""
    _reasons: ReasonPool | None = None
    llms: LLMs = field(factory=LLMs)
    _llm_settings: LLMSettings | None = None
    jobs: Jobs = field(factory=Jobs)
    device_choice: DeviceChoice = "cpu"

    @property
    def device(self) -> str:
        """Where torch should work: "cpu" or "cuda"."""
        return resolve_device(self.device_choice)

    @property
    def retrainer(self) -> Retrainer:
        return Retrainer(self.data, self.retraining, self.jobs, self.progress, self.device_choice)

    def rng(self, *purpose: str | int) -> "np.random.Generator":
        """A random stream of its own for each `purpose`. Give the user, so that batching changes nothing."""
        return np.random.default_rng(derive_seed(self.seed, *purpose))

    def has(self, capability: Capability) -> bool:
        """Whether it was granted to this component."""
        return capability in self._granted

    def probe(self, query: Query) -> Probe:
        """Exact scores for edits of this user's history."""
        return Probe(query, cast(WhatIf, self._capable("what-if")), self.data.n_items)

    def soft_scores(self, shares: "Tensor") -> "Tensor":
        """Differentiable scores [n, all items] of histories that hold each item to a degree from 0 to 1."""
        return cast(Gradient, self._capable("gradient")).soft_scores(shares)

    def influence(self, users: Indices, items: Indices) -> Sequence[Floats]:
        """For `items` [users, k], by user [k, history]: score now minus score without that interaction."""
        return cast(Influence, self._capable("influence")).influence(users, items)

    def influence_on(self, query: Query) -> Floats:
        """[ranking, history]: the influence on each item of one user's `query.ranking`."""
        return self.influence(np.array([query.user]), query.ranking[None])[0]

    def refit_slopes(self, users: Indices, items: Indices) -> Sequence[Floats]:
        """As `influence`, but the first-order effect of a refit."""
        return cast(Refit, self._capable("refit")).refit_slopes(users, items)

    def refit(self, users: Indices, arms: Sequence[Sets], anchored: bool = False) -> list[Trial]:
        """For each arm, which has a set for each user, the trial of learning only those users again.

        With `anchored`, scores are the model's own plus the change that the edit makes to a refit.
        """
        return refit_trials(self._capable("refit"), self.data, users, arms, anchored)

    def retrain(self, users: Indices, sets: Sets, seeds: int, groups: int, *purpose: str | int) -> Trial:
        """The trial of `seeds` x `groups` shared retrainings, with groups dealt anew for each seed.

        Each `purpose` has seeds of its own, and none of them is one that the `verify` stage judges on.
        """
        numbers = [derive_seed(self.seed, "search", *purpose, number) for number in range(seeds)]
        dealt = np.array([deal(len(users), groups, np.random.default_rng(number)) for number in numbers])
        return retrain_trials(self._capable("retrain"), self.retrainer, users, [sets], dealt, numbers)[0]

    @property
    def llm(self) -> LLM:
        """The model that the pipeline, or this component's own options, name."""
        if self._llm_settings is None:
            raise ComponentError("A component that asks an LLM must be a subclass of cfxkit.AsksLLM.")
        return self.llms.of(self._llm_settings, self.progress, self.jobs, self.device_choice)

    @property
    def reasons(self) -> ReasonPool:
        """The pool of the method that this component works for."""
        if self._reasons is None:
            raise ComponentError("There are no reasons here: the method names no source of them.")
        return self._reasons

    def embed(self, texts: Sequence[str], embedder: str = DEFAULT_EMBEDDER) -> Floats:
        """[texts, width] unit vectors. No part of a long text is left out."""
        return embed(texts, embedder, self.progress, self.device)

    def _capable(self, capability: Capability) -> Model:
        if self._model is None or capability not in self._granted:
            raise ComponentError(f"A component that uses {capability} must list it in its `needs`.")
        return self._model
