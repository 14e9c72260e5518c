"""The LLM as components see it: many prompts at a time, and no answer worked out twice."""

import functools
import json
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any

import attrs

from cfxkit.arrays import spans
from cfxkit.devices import DeviceChoice
from cfxkit.errors import ComponentError
from cfxkit.execution.jobs import Jobs
from cfxkit.fingerprints import fingerprint
from cfxkit.llm.endpoint import Endpoint, Reply
from cfxkit.llm.library import litellm
from cfxkit.llm.local.jobs import score, write_all
from cfxkit.llm.meter import Meter
from cfxkit.llm.records import Answer, Choice, Prompt
from cfxkit.llm.settings import LLMSettings
from cfxkit.progress import Progress
from cfxkit.store import ANSWERS, Store

# Enough for the local model to fill its batch and to find shared prefixes.
_LOCAL_CONCURRENCY = 96
_PROMPTS_PER_JOB = 16
# Few tokenisers need more than a token for three bytes, in any script.
_LEAST_BYTES_PER_TOKEN = 3
_CHAT_TEMPLATE_TOKENS = 64


class LLM:
    def __init__(
        self, settings: LLMSettings, meter: Meter, progress: Progress, jobs: Jobs, device: DeviceChoice
    ) -> None:
        self.settings, self._meter, self._progress, self._jobs = settings, meter, progress, jobs
        self._endpoint, self._store = Endpoint(settings, device), Store(ANSWERS)
        self._failures: dict[str, Answer] = {}
        """Remembered for this run only, so that methods which share a prompt pay for its failure once."""

    def room(self, prompt: Prompt) -> int:
        """How many more bytes of UTF-8 this prompt could hold within `llm.context_tokens`."""
        kept = prompt.max_tokens + self.settings.thinking_tokens + _CHAT_TEMPLATE_TOKENS
        return (self.settings.context_tokens - kept) * _LEAST_BYTES_PER_TOKEN - len(prompt.text.encode())

    def ask(self, prompts: Sequence[Prompt]) -> list[Answer]:
        """An answer for each prompt. Put prompts that start alike next to each other."""
        keys = [
            fingerprint(
                self._identity, prompt.text, prompt.max_tokens, self.settings.is_local and prompt.words
            )
            for prompt in prompts
        ]
        answers = {key: Answer(text.decode()) for key, text in self._store.get(keys).items()}
        self._meter.count(self.settings, cached=len(answers))
        answers = self._failures | answers
        if missing := {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in answers}:
            spread = self._jobs.cluster and self.settings.is_local  # a server does its own spreading
            answers |= self._fetch_from_workers(missing) if spread else self._fetch(missing)
        return [answers[key] for key in keys]

    def likelihoods(self, prompt: str, continuations: Sequence[str], opening: str = "") -> list[float]:
        """For `local/` models: the log-probability of each way to go on with a reply that starts `opening`.

        Raises ValueError where that does not fit the model's context.
        """
        if (scores := self.likelihoods_of([Choice(prompt, continuations, opening)])[0]) is None:
            raise ValueError(f"the prompt does not fit the context of {self.settings.model}")
        return scores

    def likelihoods_of(self, choices: Sequence[Choice]) -> list[list[float] | None]:
        """As `likelihoods` for many at once, which workers can share. None for one that does not fit."""
        if not self.settings.is_local:
            raise ComponentError(f"Only local/ models give likelihoods, not {self.settings.model}.")
        keys = [
            fingerprint(self._identity, "likelihoods", own.prompt, own.opening, own.continuations)
            for own in choices
        ]
        known = {key: json.loads(scores) for key, scores in self._store.get(keys).items()}
        self._meter.count(self.settings, cached=len(known))
        missing = {key: own for key, own in zip(keys, choices, strict=True) if key not in known}
        self._meter.reserve(self.settings, len(missing))
        with self._progress.task(f"  {self.settings.model}", len(missing)) as advance:

            def keep(job: tuple[str, Choice], scores: list[float] | None) -> None:
                known[job[0]] = scores
                advance(1)
                if scores is not None:
                    self._meter.count(self.settings, calls=1)
                    self._store.put({job[0]: json.dumps(scores).encode()})

            self._jobs.run(functools.partial(score, self._endpoint), list(missing.items()), keep)
        return [known[key] for key in keys]

    def make_contact(self) -> None:
        """Raises InputError now for a bad key, address or model. A server is sent one short prompt."""
        if self.settings.is_local and not self._jobs.cluster:
            self._endpoint.local_model()
        elif not (self.settings.is_local or self._endpoint.reached):
            self._counted(self._endpoint.call(Prompt("Reply with OK.", 16), threading.Event()))

    @functools.cached_property
    def _identity(self) -> str:
        return fingerprint(self.settings.identity())

    def _fetch(self, prompts: dict[str, Prompt]) -> dict[str, Answer]:
        litellm()  # imported here, not by many threads at once
        if self.settings.is_local:
            self.make_contact()
        stop, waiting = threading.Event(), list(prompts)
        pool = ThreadPoolExecutor(_LOCAL_CONCURRENCY if self.settings.is_local else self.settings.concurrency)
        fatal: list[BaseException] = []

        def fetch(key: str) -> tuple[str, Answer]:
            try:
                return key, self._fetch_one(key, prompts[key], stop)
            except BaseException as error:
                fatal.append(error)
                stop.set()
                raise fatal[0] from fatal[0].__cause__

        with self._progress.task(f"  {self.settings.model}", len(prompts)) as advance:
            try:
                # The first call goes alone, so that a bad key is tried once.
                first = [] if self._endpoint.reached else [pool.submit(fetch, waiting.pop(0))]
                answers = dict(call.result() for call in first)
                advance(len(answers))
                for call in as_completed([pool.submit(fetch, key) for key in waiting]):
                    answers.update([call.result()])
                    advance(1)
                return answers
            except KeyboardInterrupt:
                self._progress.say("Finishing the LLM calls that are under way.")
                raise
            finally:
                # Remote calls that are under way have been paid for, so they finish and are kept.
                stop.set()
                pool.shutdown(cancel_futures=True)

    def _fetch_one(self, key: str, prompt: Prompt, stop: threading.Event) -> Answer:
        with self._store.claim(key):
            if known := self._store.get([key]):  # another run has just paid for it
                self._meter.count(self.settings, cached=1)
                return Answer(known[key].decode())
            if stop.is_set():
                raise CancelledError
            self._meter.reserve(self.settings)
            return self._kept(key, self._endpoint.call(prompt, stop))

    def _fetch_from_workers(self, prompts: dict[str, Prompt]) -> dict[str, Answer]:
        keyed, answers = list(prompts.items()), {}
        self._meter.reserve(self.settings, len(keyed))
        with self._progress.task(f"  {self.settings.model}", len(keyed)) as advance:

            def keep(job: list[tuple[str, Prompt]], replies: list[Reply]) -> None:
                answers.update(
                    {key: self._kept(key, reply) for (key, _), reply in zip(job, replies, strict=True)}
                )
                advance(len(job))

            jobs = [keyed[span] for span in spans(len(keyed), _PROMPTS_PER_JOB)]
            self._jobs.run(functools.partial(write_all, self._endpoint), jobs, keep)
        return answers

    def _kept(self, key: str, reply: Reply) -> Answer:
        if (answer := self._counted(reply)).error:
            self._failures[key] = answer
        else:
            self._store.put({key: answer.text.encode()})
        return answer

    def _counted(self, reply: Reply) -> Answer:
        tokens = {"prompt_tokens": reply.prompt_tokens, "answer_tokens": reply.answer_tokens}
        self._meter.count(self.settings, calls=1, failed=bool(reply.answer.error), **tokens)
        return reply.answer


class LLMs:
    """A run's LLMs, which share one meter."""

    def __init__(self) -> None:
        self.meter = Meter()
        self._clients: list[LLM] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return LLMs, ()  # components that ask an LLM never run on a worker

    def of(
        self,
        settings: LLMSettings,
        progress: Progress,
        jobs: Jobs | None = None,
        device: DeviceChoice = "cpu",
    ) -> LLM:
        if not any(client.settings == settings for client in self._clients):
            self._clients.append(LLM(settings, self.meter, progress, jobs or Jobs(), device))
        return next(client for client in self._clients if client.settings == settings)

    def usage(self) -> dict[str, dict[str, Any]]:
        """By model, what was asked, and its price in `dollars` if that is known."""
        endpoints = {client.settings.model: Endpoint(client.settings) for client in self._clients}
        return {
            model: attrs.asdict(used)
            | {"dollars": endpoints[model].price(used.prompt_tokens, used.answer_tokens)}
            for model, used in self.meter.by_model.items()
        }
