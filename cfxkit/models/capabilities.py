"""What can be asked of a trained model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.base.devices import DeviceChoice, resolve_device
from cfxkit.base.progress import Advance

if TYPE_CHECKING:
    from torch import Tensor


Capability = Literal["what-if", "influence", "refit", "retrain", "gradient"]
Evidence = Literal["none", "estimated", "refit", "retrained", "exact"]


class Scores(Protocol):
    """It may add `score_items(users, items)`, for speed."""

    def score(self, users: Indices) -> Floats:
        """[users, all items]; higher is better."""


class Model(Scores, Protocol):
    """A trained recommender, with the methods of its capabilities."""

    def save(self, folder: Path) -> None:
        """Write files, never pickles, from which `Recommender.load` restores this model."""


class WhatIf(Protocol):
    """It may add `slopes(history, items)`: as `influence`, but for any one history."""

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        """[n, all items] exact scores for each of the edits in `kept` [n, history]."""


class Gradient(Protocol):
    def soft_scores(self, shares: "Tensor") -> "Tensor":
        """Differentiable scores [n, all items] of histories that hold each item to a degree from 0 to 1."""


class Influence(Protocol):
    def influence(self, users: Indices, items: Indices) -> Sequence[Floats]:
        """For `items` [users, k], by user [k, history]: score now minus score without that interaction."""


class Refit(Protocol):
    def refit(self, users: Indices, removed: Sequence[Sequence[int]]) -> Scores:
        """A copy in which only these users' own parameters were learnt again, each without its `removed`."""

    def refit_slopes(self, users: Indices, items: Indices) -> Sequence[Floats]:
        """As `influence`, but the first-order effect of a refit, on the scale of the real training loss."""


@frozen(eq=False)
class Retraining:
    seed: int
    without: Indices
    """Rows of `data.train`."""
    device_choice: DeviceChoice = "cpu"

    @property
    def device(self) -> str:
        return resolve_device(self.device_choice)


class Retrain(Protocol):
    def retrain(
        self, plans: Sequence[Retraining], steps: int | None, average: bool, advance: Advance
    ) -> Sequence[Scores]:
        """For each plan, a copy trained on from the fitted weights with a fresh optimiser.

        `steps` of None leaves the length to the model. With `average`, weights are averaged over the
        second half of the steps. `advance(n)` reports n finished plans.
        """
