"""Fine-tuning a model without some interactions: what a model supplies, and many such runs as jobs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from attrs import Factory, frozen, validators

from cfxkit.base.arrays import Indices
from cfxkit.base.devices import DeviceChoice, resolve_device
from cfxkit.base.hashing import fingerprint
from cfxkit.base.jobs import Codec, Jobs, Placement
from cfxkit.base.options import option
from cfxkit.base.packing import pack, unpack
from cfxkit.base.progress import Progress
from cfxkit.models.model import Model

Weights = Mapping[str, Any]
"""NumPy arrays by name."""


@frozen(eq=False)
class Retraining:
    """The plan of one retraining."""

    seed: int
    without: Indices
    """Rows of `data.train`."""
    device_choice: DeviceChoice = "cpu"

    @property
    def device(self) -> str:
        return resolve_device(self.device_choice)


class Retrainable(Model, ABC):
    """The base of a `Model` that offers "retrain"."""

    @property
    def stack_width(self) -> int:
        """About how many retrainings it wants in one call."""
        return 1

    @property
    def retrains_on_threads(self) -> bool:
        """Whether a call keeps to one core, and several may run at once."""
        return False

    @abstractmethod
    def retrained_weights(
        self, plans: Sequence[Retraining], steps: int | None, average: bool
    ) -> Sequence[Weights]:
        """For each plan, the arrays of a copy that was fine-tuned with a fresh optimiser.

        `steps` of None leaves the length to the model. With `average`, weights are averaged over the second
        half of the steps.
        """

    @abstractmethod
    def with_weights(self, weights: Weights, plan: Retraining) -> Model:
        """The copy that has these arrays."""


@frozen
class RetrainSettings:
    groups: int = option(8, "Users share this many retrainings.", validators.ge(2), validators.le(1000))
    seeds: int = option(3, "Scores are averaged over this many seeds.", validators.ge(1), validators.le(100))
    steps: int | None = option(
        None, "Steps of each retraining. Default: the recommender's.", validators.ge(1)
    )
    average: bool = option(True, "Average the weights over the second half of the steps, for less noise.")
    random_control: bool = option(True, "Also retrain without random sets, which doubles the time.")


@frozen(eq=False)
class Retrainer:
    """Runs retrainings in stacks, each of which survives an interruption once it is finished."""

    settings: RetrainSettings = Factory(RetrainSettings)
    jobs: Jobs = Factory(Jobs)
    progress: Progress = Factory(lambda: Progress(visible=False))
    device: DeviceChoice = "cpu"

    def plan(self, seed: int, without: Indices) -> Retraining:
        return Retraining(seed, without, self.device)

    def run(self, model: Retrainable, plans: Sequence[Retraining]) -> list[Model]:
        steps = self.settings.steps
        average = self.settings.average
        places = _stacks(plans, model.stack_width)
        stacks = [[plans[at] for at in stack] for stack in places]
        name = fingerprint([[plan.seed, plan.without.tolist()] for plan in plans], steps, average)[:32]
        placement: Placement = "threads" if model.retrains_on_threads else "anywhere"
        with self.progress.task("  retrainings", len(plans)) as advance:
            weights = self.jobs.run(
                partial(_weights, model, steps, average),
                stacks,
                lambda stack, _: advance(len(stack)),
                placement,
                kept_as=(name, Codec(_packed, _unpacked)),
            )
        copies = list(map(model.with_weights, chain(*weights), chain(*stacks)))
        return [copies[at] for at in np.argsort(list(chain(*places)))]


def _weights(
    model: Retrainable, steps: int | None, average: bool, plans: list[Retraining]
) -> Sequence[Weights]:
    return model.retrained_weights(plans, steps, average)


def _stacks(plans: Sequence[Retraining], width: int) -> list[list[int]]:
    """Positions of plans, with equal seeds together, in an even number of stacks so that no core idles."""
    by_seed = np.argsort([plan.seed for plan in plans], kind="stable")
    stacks = np.array_split(by_seed, 2 * math.ceil(len(plans) / width / 2))
    return [stack.tolist() for stack in stacks if len(stack)]


def _packed(copies: Sequence[Weights]) -> bytes:
    arrays = {f"{at} {name}": array for at, copy in enumerate(copies) for name, array in copy.items()}
    return pack({"copies": len(copies), **arrays})


def _unpacked(content: bytes) -> list[Weights]:
    fields = unpack(content)
    copies: list[dict[str, Any]] = [{} for _ in range(fields.pop("copies"))]
    for key, array in fields.items():
        at, _, name = key.partition(" ")
        copies[int(at)][name] = array
    return list(copies)
