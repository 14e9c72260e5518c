"""The one object through which components reach what they share."""

from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import Factory, frozen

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
from cfxkit.data.eligibility import Eligibility
from cfxkit.llm.client import LLM, LLMs
from cfxkit.llm.embedder import DEFAULT_EMBEDDER, embed
from cfxkit.llm.settings import LLMSettings
from cfxkit.models.checks import Arm, RefitCheck, RetrainCheck, random_places
from cfxkit.models.edits import EditableHistory
from cfxkit.models.model import Capability, Model
from cfxkit.models.retraining import Retrainer, RetrainSettings
from cfxkit.models.trials import Trial

if TYPE_CHECKING:
    from torch import Tensor


@frozen(eq=False)
class Context:
    """The model itself stays out of reach: a component gets the capabilities that it declares in `needs`."""

    data: Dataset
    seed: int = 0
    """This component's own, derived from the pipeline's."""
    progress: Progress = Factory(lambda: Progress(visible=False))
    eligibility: Eligibility = Factory(lambda context: Eligibility(context.data), takes_self=True)
    """What may be recommended and cited. Queries and probes keep to it already."""
    retraining: RetrainSettings = Factory(RetrainSettings)
    """The settings of the verify stage's retrainings."""
    slate_size: int = 20
    """The most candidates that a reasons method ranks for a user."""
    fitted: Mapping[str, Any] = Factory(dict)
    """For a selector of reasons, what its own `fit` returned."""
    _earlier: Mapping[str, Mapping[tuple[int, int | None], Outcome]] = Factory(dict)
    _model: Model | None = None
    _granted: Set[str] = frozenset()
    _reasons: ReasonPool | None = None
    _llm_settings: LLMSettings | None = None
    # The rest is for cfxkit itself.
    llms: LLMs = Factory(LLMs)
    jobs: Jobs = Factory(Jobs)
    device_choice: DeviceChoice = "cpu"

    @property
    def device(self) -> str:
        """Where torch should work: "cpu" or "cuda"."""
        return resolve_device(self.device_choice)

    def rng(self, *purpose: str | int) -> "np.random.Generator":
        """A random stream of its own for each `purpose`. Give the user, so that batching changes nothing."""
        return np.random.default_rng(derive_seed(self.seed, *purpose))

    def outcome(self, method: str, query: Query) -> Outcome:
        """The result for the same user and item, of a method that this component's options name."""
        return self._earlier[method][query.key]

    @property
    def outcomes(self) -> dict[str, dict[int, Outcome]]:
        """By such a method and by user, the result for the user's first item."""
        return {
            method: {outcome.user: outcome for outcome in by_key.values() if not outcome.above}
            for method, by_key in self._earlier.items()
        }

    def has(self, capability: Capability) -> bool:
        """Whether it was granted to this component."""
        return capability in self._granted

    def probe(self, query: Query) -> Probe:
        """Exact scores for edits of this user's history."""
        history = EditableHistory(self._capable("what-if"), self.data, query.user, query.history)
        return Probe(query, history, self.eligibility)

    def soft_scores(self, shares: "Tensor") -> "Tensor":
        """Differentiable scores [n, all items] of histories that hold each item to a degree from 0 to 1."""
        return self._capable("gradient").soft_scores(shares)

    def influence(self, users: Indices, items: Indices) -> Sequence[Floats]:
        """For `items` [users, k], by user [k, history]: score now minus score without that interaction."""
        return self._capable("influence").influence(users, items)

    def influence_on(self, query: Query) -> Floats:
        """[ranking, history]: the influence on each item of `query.ranking`."""
        return self.influence(np.array([query.user]), query.ranking[None])[0]

    def refit_slopes(self, users: Indices, items: Indices) -> Sequence[Floats]:
        """As `influence`, but the first-order effect of a refit."""
        return self._capable("refit").refit_slopes(users, items)

    def refit(self, users: Indices, arms: Sequence[Arm], anchored: bool = False) -> list[Trial]:
        """Test sets by fitting only their users' own parameters again.

        Args:
            users: whose set each one is. A user may be listed several times.
            arms: for each trial, the items to remove for each entry of `users`.
            anchored: add the change that an edit makes to a refit to the model's own scores, as `what_if`
                and the verify stage do. Otherwise the scores are the refit's, and drift even without an edit.
        """
        return RefitCheck(self._capable("refit"), self.eligibility, anchored).trials(users, arms)

    def retrain(self, users: Indices, sets: Arm, seeds: int, groups: int, *purpose: str | int) -> Trial:
        """Test sets by fine-tuning the whole model, in `seeds` x `groups` retrainings that users share.

        For example, `context.retrain(users, sets, 4, 4, "first try").treated(items).mean(0)`.

        Args:
            users: whose set each one is. A user may be listed several times, which adds groups if need be.
            sets: the items to remove for each entry of `users`.
            seeds: how many times the experiment is repeated, with users assigned to groups anew.
            groups: each loses all its users' sets in one retraining.
            purpose: each has seeds of its own, and none of them is one that the verify stage judges on.
        """
        numbers = [derive_seed(self.seed, "search", *purpose, number) for number in range(seeds)]
        places = [random_places(users.tolist(), number) for number in numbers]
        check = RetrainCheck(
            self._capable("retrain"), self.eligibility, self.retrainer, numbers, groups, places
        )
        return check.trials(users, [sets])[0]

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

    @property
    def has_model(self) -> bool:
        """False before training."""
        return self._model is not None

    @property
    def retrainer(self) -> Retrainer:
        return Retrainer(self.retraining, self.jobs, self.progress, self.device_choice)

    def _capable(self, capability: Capability) -> Model:
        if self._model is None or capability not in self._granted:
            raise ComponentError(f"A component that uses {capability} must list it in its `needs`.")
        return self._model
