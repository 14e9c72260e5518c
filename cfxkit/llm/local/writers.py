"""Greedy writing and scoring: many sequences at a time where the architecture allows, else one by one."""

import bisect
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import torch
from attrs import field, frozen
from torch import Tensor

from cfxkit.base.arrays import spans
from cfxkit.llm.local.lanes import Lane, LaneModel

NEAR_TIE = 5e-4
"""Batching moves a logit by a small fraction of this, so a wider lead is the same lead in any batch."""
_LEAST_MEMORY = 4 << 30
_CONTINUATIONS_AT_ONCE = 10


@frozen(eq=False)
class Job:
    prompt: list[int]
    max_tokens: int
    is_complete: Callable[[list[int]], bool]
    result: "Future[list[int]]" = field(factory=Future)

    def finish(self, tokens: list[int]) -> None:
        with suppress(InvalidStateError):  # it was cancelled meanwhile
            self.result.set_result(tokens)


class BatchWriter:
    """Jobs join a running batch in sorted order, each starting from the longest prefix already read."""

    def __init__(self, model: Any) -> None:
        self._model = LaneModel(model)
        self._most_tokens = max(_LEAST_MEMORY, self._model.weight_bytes) // self._model.token_bytes
        self._waiting: list[Job] = []
        self._running: dict[Job, Lane] = {}
        self._newest: Lane | None = None

    def add(self, job: Job) -> None:
        bisect.insort(self._waiting, job, key=lambda job: job.prompt)

    def step(self) -> bool:
        """Write a token for each running job. False once nothing is left."""
        self._running = {job: lane for job, lane in self._running.items() if not job.result.done()}
        self._waiting = [job for job in self._waiting if not job.result.done()]
        self._admit()
        if not self._running:
            return False
        best = self._model.advance(list(self._running.values())).topk(2)
        for (job, lane), (first, second), (token, _) in zip(
            self._running.items(), best.values.tolist(), best.indices.tolist(), strict=True
        ):
            if lane.unread:
                continue
            if first - second < NEAR_TIE:  # rounding could decide this, so decide it the same way every time
                token = int(self._model.read_alone(self._model.lane(lane.tokens)).argmax())
            lane.tokens.append(token)
            written = lane.tokens[len(job.prompt) :]
            if len(written) == job.max_tokens or job.is_complete(written):
                job.finish(written)
        return True

    def _admit(self) -> None:
        lanes = list(self._running.values())
        if not self._waiting or any(lane.unread > 1 for lane in lanes):
            return
        # Going on from the last prompt keeps to its neighbours, and leaves no job waiting for ever.
        after = self._newest.tokens if self._newest else []
        ahead = bisect.bisect(self._waiting, after, key=lambda job: job.prompt)
        job = self._waiting[ahead % len(self._waiting)]
        held = sum(lane.memory.shape[-2] for lane in lanes)
        if lanes and held + len(job.prompt) + job.max_tokens > self._most_tokens:
            return
        lane = self._model.lane(job.prompt, job.max_tokens)
        if self._newest:
            donor = max([*lanes, self._newest], key=lambda donor: _shared(donor, lane))
            lane.borrow(donor, _shared(donor, lane))
        self._waiting.remove(job)
        self._running[job] = self._newest = lane

    def likelihoods(self, prompt: list[int], continuations: Sequence[list[int]]) -> list[float]:
        """Each continuation's log-probability. The batches depend on nothing but the arguments."""
        shared = self._model.lane(prompt[:-1])
        if shared.unread:
            self._model.read_alone(shared)
        totals: list[float] = []
        for span in spans(len(continuations), _CONTINUATIONS_AT_ONCE):
            targets = continuations[span]
            lanes = [self._model.lane([*prompt, *tokens[:-1]]) for tokens in targets]
            for lane in lanes:
                lane.borrow(shared, shared.read)
            logits = self._model.advance(lanes, to_the_end=True)
            totals += map(_log_probability, torch.split(logits, list(map(len, targets))), targets)
        return totals


class PlainWriter:
    """Transformers' own generation, for any other architecture."""

    def __init__(self, model: Any) -> None:
        model.generation_config = type(model.generation_config)()  # a model's defaults may sample or penalise
        self._model = model
        self._waiting: list[Job] = []

    def add(self, job: Job) -> None:
        self._waiting.append(job)

    def step(self) -> bool:
        if not self._waiting:
            return False
        job = self._waiting.pop(0)

        def stops(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
            return torch.tensor(
                [job.result.done() or job.is_complete(tokens[0, len(job.prompt) :].tolist())],
                device=tokens.device,
            )

        if not job.result.done():
            prompt = torch.tensor([job.prompt], device=self._model.device)
            tokens = self._model.generate(prompt, max_new_tokens=job.max_tokens, stopping_criteria=[stops])
            job.finish(tokens[0, len(job.prompt) :].tolist())
        return True

    @torch.inference_mode()
    def likelihoods(self, prompt: list[int], continuations: Sequence[list[int]]) -> list[float]:
        totals = []
        for tokens in continuations:
            sequence = torch.tensor([prompt + tokens[:-1]], device=self._model.device)
            logits = self._model(sequence).logits[0, -len(tokens) :]
            totals.append(_log_probability(logits, tokens))
        return totals


def _shared(donor: Lane, lane: Lane) -> int:
    """A lane must read at least its last token itself, to get logits."""
    return len(os.path.commonprefix([donor.tokens[: donor.read], lane.tokens[:-1]]))  # noqa: RUF071


def _log_probability(logits: Tensor, tokens: list[int]) -> float:
    return -float(
        torch.nn.functional.cross_entropy(logits, torch.tensor(tokens, device=logits.device), reduction="sum")
    )
