"""The LLM as components see it: many prompts at a time, and no answer worked out twice."""

import functools
import json
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed

from cfxkit.errors import ComponentError
from cfxkit.fingerprints import fingerprint
from cfxkit.llm.endpoint import Endpoint
from cfxkit.llm.library import litellm
from cfxkit.llm.meter import Meter
from cfxkit.llm.records import Answer, Prompt
from cfxkit.llm.settings import LLMSettings
from cfxkit.progress import Progress
from cfxkit.store import Store

# Enough for the local model to fill its batch and to find shared prefixes.
_LOCAL_CONCURRENCY = 96
# Few tokenisers need more than a token for three bytes, in any script.
_LEAST_BYTES_PER_TOKEN = 3
_CHAT_TEMPLATE_TOKENS = 64


class LLM:
    def __init__(self, settings: LLMSettings, meter: Meter, progress: Progress) -> None:
        self.settings, self._meter, self._progress = settings, meter, progress
        self._endpoint, self._store = Endpoint(settings), Store("llm")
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
            answers |= self._fetch(missing)
        return [answers[key] for key in keys]

    def likelihoods(self, prompt: str, continuations: Sequence[str], opening: str = "") -> list[float]:
        """For `local/` models: the log-probability of each way to go on with a reply that starts `opening`.

        Raises ValueError where that does not fit the model's context.
        """
        if not self.settings.is_local:
            raise ComponentError(f"Only local/ models give likelihoods, not {self.settings.model}.")
        key = fingerprint(self._identity, "likelihoods", prompt, opening, continuations)
        if known := self._store.get([key]):
            self._meter.count(self.settings, cached=1)
            return list(json.loads(known[key]))
        self._meter.reserve(self.settings)
        scores = self._endpoint.local_model().likelihoods(prompt, opening, continuations)
        self._meter.count(self.settings, calls=1)
        self._store.put({key: json.dumps(scores).encode()})
        return scores

    def make_contact(self) -> None:
        """Raises InputError now for a bad key, address or model. A server is sent one short prompt."""
        if self.settings.is_local:
            self._endpoint.local_model()
        elif not self._endpoint.reached:
            self._call(Prompt("Reply with OK.", 16), threading.Event())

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
            answer = self._call(prompt, stop)
            if answer.error:
                self._failures[key] = answer
            else:
                self._store.put({key: answer.text.encode()})
            return answer

    def _call(self, prompt: Prompt, stop: threading.Event) -> Answer:
        reply = self._endpoint.call(prompt, stop)
        tokens = {"prompt_tokens": reply.prompt_tokens, "answer_tokens": reply.answer_tokens}
        self._meter.count(self.settings, calls=1, failed=bool(reply.answer.error), **tokens)
        return reply.answer


class LLMs:
    """A run's LLMs, which share one meter."""

    def __init__(self) -> None:
        self.meter = Meter()
        self._clients: list[LLM] = []

    def of(self, settings: LLMSettings, progress: Progress) -> LLM:
        if not any(client.settings == settings for client in self._clients):
            self._clients.append(LLM(settings, self.meter, progress))
        return next(client for client in self._clients if client.settings == settings)
