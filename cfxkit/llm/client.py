"""The LLM as components see it: many prompts at a time, and no answer computed twice."""

import functools
import json
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any

import attrs

from cfxkit.base.arrays import spans
from cfxkit.base.devices import DeviceChoice
from cfxkit.base.errors import ComponentError, InputError
from cfxkit.base.hashing import fingerprint
from cfxkit.base.jobs import Jobs
from cfxkit.base.progress import Progress
from cfxkit.base.store import ANSWERS, Store
from cfxkit.llm.answers import keep_answer, kept_answers
from cfxkit.llm.endpoint import Endpoint, Reply, score, write_all
from cfxkit.llm.failures import Failure, too_long
from cfxkit.llm.meter import Meter
from cfxkit.llm.prices import price
from cfxkit.llm.records import LEAST_BYTES_PER_TOKEN, TEMPLATE_TOKENS, Answer, Choice, Prompt
from cfxkit.llm.settings import LLMSettings

# Enough for the local model to fill its batch and to find shared prefixes.
_LOCAL_CONCURRENCY = 96
_PROMPTS_PER_JOB = 16
_FIRST_CALLS = 5
"""If so many calls fail before any succeeds, the run stops."""


class LLM:
    def __init__(
        self, settings: LLMSettings, meter: Meter, progress: Progress, jobs: Jobs, device: DeviceChoice
    ) -> None:
        self.settings = settings
        self._meter = meter
        self._progress = progress
        self._jobs = jobs
        self._endpoint = Endpoint(settings, device)
        self._store = Store(ANSWERS)
        self._failures: dict[str, Failure] = {}
        """Remembered for this run only, so that methods which share a prompt pay for its failure once."""
        self._has_answered = False
        self._has_cached_answers = False

    def room(self, prompt: Prompt) -> int:
        """How many more bytes of UTF-8 this prompt could hold within `llm.context_tokens`."""
        kept = prompt.max_tokens + self.settings.thinking_tokens + TEMPLATE_TOKENS
        return (self.settings.context_tokens - kept) * LEAST_BYTES_PER_TOKEN - len(prompt.text.encode())

    def ask(self, prompts: Sequence[Prompt]) -> list[Answer]:
        """An answer for each prompt. Put prompts that start alike next to each other."""
        keys = [self._key(prompt) for prompt in prompts]
        wanted = dict(zip(keys, prompts, strict=True))
        answers = {key: Answer(error=failure.cause) for key, failure in self._failures.items()}
        answers |= self._cached(wanted)
        missing = {key: prompt for key, prompt in wanted.items() if key not in answers}
        if missing and self._jobs.cluster and self.settings.is_local:  # a server shares out its own work
            answers |= self._fetch_from_workers(missing)
        elif missing:
            answers |= self._fetch(missing)
        return [answers[key] for key in keys]

    def likelihoods_of(self, choices: Sequence[Choice]) -> list[list[float] | None]:
        """For `local/` models: the log-probability of each continuation of each choice.

        None for a choice that does not fit the model's context.
        """
        if not self.settings.is_local:
            raise ComponentError(f"Only local/ models give likelihoods, not {self.settings.model}.")
        keys = [
            fingerprint(self._identity, "likelihoods", choice.prompt, choice.opening, choice.continuations)
            for choice in choices
        ]
        known = {key: json.loads(scores) for key, scores in self._store.get(keys).items()}
        self._count_cached(len(known))
        missing = {key: choice for key, choice in zip(keys, choices, strict=True) if key not in known}
        self._meter.reserve(self.settings, len(missing))
        with self._progress.task(f"  {self.settings.model}", len(missing)) as advance:

            def keep(job: tuple[str, Choice], scores: list[float] | None) -> None:
                key, _ = job
                known[key] = scores
                advance(1)
                if scores is None:
                    self._failures[key] = Failure(too_long(self.settings), blames_prompt=True)
                else:
                    self._has_answered = True
                    self._meter.count(self.settings, calls=1)
                    self._store.put({key: json.dumps(scores).encode()})

            self._jobs.run(functools.partial(score, self._endpoint), list(missing.items()), keep)
        return [known[key] for key in keys]

    def make_contact(self) -> None:
        """Raises InputError now for a bad key, address or model. A server is sent one short prompt."""
        if self.settings.is_local and not self._jobs.cluster:
            self._endpoint.local_model()
        elif not (self.settings.is_local or self._endpoint.reached):
            reply = self._endpoint.call(Prompt("Reply with OK.", 16), threading.Event())
            self._count_call(reply, failed=False)  # no result depends on it
            if reply.failure and not (reply.failure.transient or reply.failure.blames_prompt):
                raise InputError(f"{self.settings.label} refused a test prompt: {reply.failure.cause}.")

    def check_answered(self) -> None:
        """Raises InputError if calls were made, and every one of them failed."""
        if self._failures and not self._has_answered:
            *_, last = self._failures.values()
            raise InputError(
                f"Every call to {self.settings.label} failed ({len(self._failures):,} in all): {last.cause}."
            )

    @functools.cached_property
    def _identity(self) -> str:
        return fingerprint(self.settings.identity())

    def _key(self, prompt: Prompt) -> str:
        """Changing its form orphans cached answers."""
        words = prompt.words if self.settings.is_local else False
        return fingerprint(self._identity, prompt.text, prompt.max_tokens, words)

    def _cached(self, prompts: dict[str, Prompt]) -> dict[str, Answer]:
        texts = kept_answers(self._store, prompts, self.settings)
        self._count_cached(len(texts))
        return {key: Answer(text) for key, text in texts.items()}

    def _fetch(self, prompts: dict[str, Prompt]) -> dict[str, Answer]:
        if self.settings.is_local:
            self.make_contact()  # loaded here, not by many threads at once
        stop = threading.Event()
        pool = ThreadPoolExecutor(_LOCAL_CONCURRENCY if self.settings.is_local else self.settings.concurrency)
        answers: dict[str, Answer] = {}
        fatal: list[BaseException] = []

        def fetch(key: str) -> None:
            try:
                answers[key] = self._fetch_one(key, prompts[key], stop)
            except BaseException as error:
                fatal.append(error)
                stop.set()
                raise fatal[0] from fatal[0].__cause__

        with self._progress.task(f"  {self.settings.model}", len(prompts)) as advance:
            try:
                # Until a server has answered, calls go one at a time, so that a fault costs few of them.
                for key in _spread_out(list(prompts), _FIRST_CALLS):
                    if self._has_answered or self.settings.is_local:
                        break
                    pool.submit(fetch, key).result()
                    advance(1)
                    self._stop_if_hopeless()
                waiting = [key for key in prompts if key not in answers]
                for call in as_completed([pool.submit(fetch, key) for key in waiting]):
                    call.result()
                    advance(1)
            except KeyboardInterrupt:
                self._progress.say("Finishing the LLM calls that are under way.")
                raise
            finally:
                # Remote calls that are under way have been paid for, so they finish and are kept.
                stop.set()
                pool.shutdown(cancel_futures=True)
        self._stop_if_hopeless()
        return answers

    def _stop_if_hopeless(self) -> None:
        # A repeated run asks only the prompts that failed before, which says nothing about the others.
        telling = [
            failure
            for failure in self._failures.values()
            if not (failure.blames_prompt and self._has_cached_answers)
        ]
        if len(telling) >= _FIRST_CALLS:
            self.check_answered()

    def _fetch_one(self, key: str, prompt: Prompt, stop: threading.Event) -> Answer:
        with self._store.claim(key):
            if known := self._cached({key: prompt}):  # another run has just paid for it
                self._has_answered = True
                return known[key]
            if stop.is_set():
                raise CancelledError
            self._meter.reserve(self.settings)
            return self._keep(key, self._endpoint.call(prompt, stop))

    def _fetch_from_workers(self, prompts: dict[str, Prompt]) -> dict[str, Answer]:
        keyed = list(prompts.items())
        answers = {}
        self._meter.reserve(self.settings, len(keyed))
        with self._progress.task(f"  {self.settings.model}", len(keyed)) as advance:

            def keep(job: list[tuple[str, Prompt]], replies: list[Reply]) -> None:
                for (key, _), reply in zip(job, replies, strict=True):
                    answers[key] = self._keep(key, reply)
                advance(len(job))

            jobs = [keyed[span] for span in spans(len(keyed), _PROMPTS_PER_JOB)]
            self._jobs.run(functools.partial(write_all, self._endpoint), jobs, keep)
        self._stop_if_hopeless()
        return answers

    def _keep(self, key: str, reply: Reply) -> Answer:
        self._count_call(reply, failed=reply.failure is not None)
        if reply.failure:
            self._failures[key] = reply.failure
        else:
            self._has_answered = True
            keep_answer(self._store, key, reply.text)
        return reply.answer

    def _count_call(self, reply: Reply, failed: bool) -> None:
        tokens = {"prompt_tokens": reply.prompt_tokens, "answer_tokens": reply.answer_tokens}
        self._meter.count(self.settings, calls=1, failed=failed, **tokens)

    def _count_cached(self, count: int) -> None:
        self._meter.count(self.settings, cached=count)
        if count:
            self._has_cached_answers = True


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

    def check_answered(self) -> None:
        """For the end of a run. Raises InputError if every call to one of its LLMs failed, however few."""
        for client in self._clients:
            client.check_answered()

    def usage(self) -> dict[str, dict[str, Any]]:
        """By model, what was asked, and its price in `dollars` if that is known."""
        settings = {client.settings.model: client.settings for client in self._clients}
        return {
            model: attrs.asdict(used)
            | {"dollars": price(settings[model], used.prompt_tokens, used.answer_tokens)}
            for model, used in self.meter.by_model.items()
        }


def _spread_out(keys: list[str], count: int) -> list[str]:
    """Neighbouring prompts are often one user's, and may all fail for one title's sake."""
    step = max(1, len(keys) // count)
    return keys[::step][:count]
