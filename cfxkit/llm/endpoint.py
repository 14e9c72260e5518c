"""One model, on a server or in this process, and how one prompt is put to it."""

import random
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import attrs
from attrs import frozen

from cfxkit.base.devices import DeviceChoice
from cfxkit.base.errors import ComponentError, InputError
from cfxkit.llm.access import Access
from cfxkit.llm.exchange import Exchange, ForbiddenRequest
from cfxkit.llm.failures import (
    CUT_SHORT,
    LONGEST_WAIT,
    Failure,
    diagnose,
    retry_after,
    too_long,
    why_unfinished,
)
from cfxkit.llm.library import litellm
from cfxkit.llm.pretrained import Pretrained
from cfxkit.llm.records import Answer, Choice, Prompt
from cfxkit.llm.redaction import redact
from cfxkit.llm.request import build_request
from cfxkit.llm.settings import LLMSettings
from cfxkit.llm.thinking import room_for_a_second_try, thinking_room, without_thoughts

if TYPE_CHECKING:
    from cfxkit.llm.local.model import LocalModel


@frozen
class Reply:
    text: str = ""
    failure: Failure | None = None
    prompt_tokens: int = 0
    answer_tokens: int = 0

    @property
    def answer(self) -> Answer:
        return Answer(error=self.failure.cause) if self.failure else Answer(self.text)


class Endpoint:
    def __init__(self, settings: LLMSettings, device: DeviceChoice = "cpu") -> None:
        self.settings = settings
        self._device = device
        self._access = Access(settings)
        self.reached = False
        """Whether anything has come back, so that the address and the key are known to be right."""

    def __reduce__(self) -> tuple[Any, ...]:
        without_key = attrs.evolve(self.settings, api_key_env=None)  # no key goes to a worker
        return Endpoint, (without_key, self._device)

    def local_model(self) -> "LocalModel":
        from cfxkit.llm.local.model import load

        return load(Pretrained.locate(self.settings.name), self._device)

    def call(self, prompt: Prompt, stop: threading.Event) -> Reply:
        """Raises InputError for what no other prompt would escape either."""
        max_tokens = prompt.max_tokens + thinking_room(self.settings)
        if self.settings.is_local:
            return self._write_locally(attrs.evolve(prompt, max_tokens=max_tokens), stop)
        first = self._call_server(prompt, max_tokens, stop)
        if first.answer.error != CUT_SHORT:
            return first
        more_room = room_for_a_second_try(self.settings, prompt)
        if not more_room:
            return first
        second = self._call_server(prompt, max_tokens + more_room, stop)
        return attrs.evolve(
            second,
            prompt_tokens=first.prompt_tokens + second.prompt_tokens,
            answer_tokens=first.answer_tokens + second.answer_tokens,
        )

    def _write_locally(self, prompt: Prompt, stop: threading.Event) -> Reply:
        from cfxkit.llm.local.model import TooLongError

        model = self.local_model()
        try:
            written = model.write(prompt, stop)
        except TooLongError:
            return Reply(failure=Failure(too_long(self.settings), blames_prompt=True))
        except RuntimeError as error:  # as torch reports a lack of memory
            raise ComponentError(f"The model {self.settings.model} failed: {error}") from error
        problem = None if written.complete else CUT_SHORT
        return self._reply(written.text, problem, written.prompt_tokens, written.answer_tokens)

    def _call_server(self, prompt: Prompt, max_tokens: int, stop: threading.Event) -> Reply:
        """The only layer that retries."""
        litellm()  # its import is no part of an attempt's time
        attempt = 0
        while not stop.is_set():
            exchange = Exchange(self._access)
            request = build_request(self.settings, prompt, max_tokens)
            try:
                response = exchange.complete(request, self.settings.timeout)
            except ForbiddenRequest as objection:
                raise InputError(f"Nothing was sent to {self.settings.label}: {objection}") from None
            except Exception as error:
                last = attempt == self.settings.retries
                failure = diagnose(error, self.settings, sent=exchange.sent, reached=self.reached, last=last)
                if last or not failure.transient:
                    return Reply(failure=failure)
                growing_pause = min(LONGEST_WAIT, 2**attempt * random.uniform(0.5, 1))
                stop.wait(retry_after(error) or growing_pause)
                attempt += 1
            else:
                self.reached = True
                return self._read(response, exchange.body)
        raise CancelledError

    def _read(self, response: Any, body: dict[str, Any]) -> Reply:
        usage = getattr(response, "usage", None)
        prompt_tokens = getattr(usage, "prompt_tokens", 0) or 0
        answer_tokens = getattr(usage, "completion_tokens", 0) or 0
        if not response.choices:
            return self._reply("", None, prompt_tokens, answer_tokens)
        choice = response.choices[0]
        problem = why_unfinished(choice, body)
        return self._reply(choice.message.content or "", problem, prompt_tokens, answer_tokens)

    def _reply(self, written: str, problem: str | None, prompt_tokens: int, answer_tokens: int) -> Reply:
        text = without_thoughts(written)
        if problem or not text:
            failure = Failure(self._clean(problem or "the LLM's answer was empty"), blames_prompt=True)
            return Reply("", failure, prompt_tokens, answer_tokens)
        return Reply(self._clean(text), None, prompt_tokens, answer_tokens)

    def _clean(self, text: str) -> str:
        """Without keys, and without lone surrogates, which JSON lets through and no file can hold."""
        return redact(text, self._access.named_key).encode(errors="replace").decode()


def write_all(endpoint: Endpoint, prompts: Sequence[tuple[str, Prompt]]) -> list[Reply]:
    endpoint.local_model()  # loaded here, not by many threads at once
    with ThreadPoolExecutor(len(prompts)) as pool:
        return list(pool.map(lambda keyed: endpoint.call(keyed[1], threading.Event()), prompts))


def score(endpoint: Endpoint, keyed: tuple[str, Choice]) -> list[float] | None:
    from cfxkit.llm.local.model import TooLongError

    choice = keyed[1]
    with suppress(TooLongError):
        return endpoint.local_model().likelihoods(choice.prompt, choice.opening, choice.continuations)
    return None
