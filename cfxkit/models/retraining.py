"""Many retrainings of one model, as jobs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from cfxkit.base.hashing import fingerprint
from cfxkit.base.jobs import Codec, Jobs, Placement
from cfxkit.base.packing import pack, unpack
from cfxkit.base.progress import Advance, Progress
from cfxkit.models.capabilities import Retraining, Scores

Weights = Mapping[str, Any]
"""NumPy arrays by name."""

_PLAIN_STACK = 4
_WEIGHTS = Codec(
    lambda copies: pack(
        {"copies": len(copies)}
        | {f"{at} {name}": array for at, own in enumerate(copies) for name, array in own.items()}
    ),
    lambda content: _unstacked(unpack(content)),
)


class Retrainable(ABC):
    """A base for `Model`s that offer `retrain`, whose finished retrainings then survive an interruption."""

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
        """As `Retrain.retrain`, but each copy's arrays."""

    @abstractmethod
    def with_weights(self, weights: Weights, plan: Retraining) -> Scores: ...

    def retrain(
        self, plans: Sequence[Retraining], steps: int | None, average: bool, advance: Advance
    ) -> list[Scores]:
        copies = list(map(self.with_weights, self.retrained_weights(plans, steps, average), plans))
        advance(len(plans))
        return copies


def retrain_all(
    model: Any, plans: Sequence[Retraining], steps: int | None, average: bool, jobs: Jobs, progress: Progress
) -> list[Scores]:
    places = _stacks(plans, getattr(model, "stack_width", _PLAIN_STACK))
    stacks = [[plans[at] for at in stack] for stack in places]
    with progress.task("  retrainings", len(plans)) as advance:
        run = partial(jobs.run, jobs=stacks, done=lambda stack, _: advance(len(stack)))
        if hasattr(model, "retrained_weights"):
            name = fingerprint([[plan.seed, plan.without.tolist()] for plan in plans], steps, average)[:32]
            placement: Placement = "threads" if model.retrains_on_threads else "anywhere"
            weights = run(
                partial(_weights, model, steps, average), placement=placement, kept_as=(name, _WEIGHTS)
            )
            copies = list(map(model.with_weights, chain(*weights), chain(*stacks)))
        elif jobs.cluster:
            copies = list(chain(*run(partial(_copies, model, steps, average))))
        else:
            return list(model.retrain(plans, steps, average, advance))
    return [copies[at] for at in np.argsort(list(chain(*places)))]


def _weights(
    model: Retrainable, steps: int | None, average: bool, plans: list[Retraining]
) -> Sequence[Weights]:
    return model.retrained_weights(plans, steps, average)


def _copies(model: Any, steps: int | None, average: bool, plans: list[Retraining]) -> Any:
    return model.retrain(plans, steps, average, lambda finished: None)


def _stacks(plans: Sequence[Retraining], width: int) -> list[list[int]]:
    """Positions of plans, with equal seeds together, in an even number of stacks so that no core idles."""
    by_seed = np.argsort([plan.seed for plan in plans], kind="stable")
    stacks = np.array_split(by_seed, 2 * math.ceil(len(plans) / width / 2))
    return [stack.tolist() for stack in stacks if len(stack)]


def _unstacked(fields: dict[str, Any]) -> list[Weights]:
    copies: list[dict[str, Any]] = [{} for _ in range(fields.pop("copies"))]
    for key, array in fields.items():
        at, _, name = key.partition(" ")
        copies[int(at)][name] = array
    return list(copies)
