"""One model at one address: how it is called, and what each kind of failure means."""

import os
import random
import re
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import attrs
from attrs import frozen

from cfxkit.devices import DeviceChoice
from cfxkit.errors import ComponentError, InputError
from cfxkit.llm.library import litellm
from cfxkit.llm.records import Answer, Prompt
from cfxkit.llm.redaction import redact
from cfxkit.llm.settings import LLMSettings
from cfxkit.pretrained import Pretrained

if TYPE_CHECKING:
    from cfxkit.llm.local.model import LocalModel

_CONNECT_SECONDS = 10
_LONGEST_WAIT = 60
_NO_CONNECTION = {"ConnectError", "ConnectTimeout", "ConnectionRefusedError", "gaierror", "ProxyError"}
_OWN_SERVERS = ("ollama", "ollama_chat", "hosted_vllm", "llamafile", "lm_studio")
# litellm reports a key that was never set as the server's own failure.
_NO_KEY = re.compile(
    r"\b(missing|unable to locate|could not resolve)\b.{0,40}(api.?key|credentials|auth)", re.IGNORECASE
)
_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


@frozen
class Reply:
    answer: Answer
    prompt_tokens: int = 0
    answer_tokens: int = 0


class Endpoint:
    def __init__(self, settings: LLMSettings, device: DeviceChoice = "cpu") -> None:
        self.settings, self._device = settings, device
        self.reached = False
        """Whether anything has come back, so that the address and the key are known to be right."""
        self._key = os.environ[settings.api_key_env].strip() if settings.api_key_env else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Endpoint, (
            attrs.evolve(self.settings, api_key_env=None),
            self._device,
        )  # no key goes to a worker

    def local_model(self) -> "LocalModel":
        from cfxkit.llm.local.model import load

        model, self.reached = load(Pretrained.locate(self.settings.name), self._device), True
        return model

    def price(self, prompt_tokens: int, answer_tokens: int) -> float | None:
        """In US dollars, by litellm's list; None where that lacks the model."""
        if self.settings.is_local or self.settings.provider in _OWN_SERVERS:
            return 0.0
        prices = litellm().model_cost
        entry = prices.get(self.settings.model) or prices.get(self.settings.name, {})
        if entry.get("input_cost_per_token") is None:
            return None
        return float(
            prompt_tokens * entry["input_cost_per_token"]
            + answer_tokens * entry.get("output_cost_per_token", 0)
        )

    def check_provider(self) -> None:
        if not self.settings.is_local and self.settings.provider not in litellm().provider_list:
            try:
                litellm().get_llm_provider(self.settings.model)
            except litellm().BadRequestError:
                raise InputError(
                    f"litellm knows no provider for the model {self.settings.model!r}. Put one before it: "
                    "openai/, anthropic/, ollama_chat/, hosted_vllm/, llamafile/ for llama.cpp, or local/."
                ) from None

    def call(self, prompt: Prompt, stop: threading.Event) -> Reply:
        """The only layer that retries. Raises InputError for what no other prompt would escape either."""
        attempt = 0
        while not stop.is_set():
            try:
                response = litellm().completion(**self._request(prompt, stop))
            except Exception as error:
                last = attempt == self.settings.retries
                failure, passing = self._judge(error, last)
                if last or not passing:
                    return Reply(Answer(error=failure))
                stop.wait(_retry_after(error) or min(_LONGEST_WAIT, 2**attempt * random.uniform(0.5, 1)))
                attempt += 1
            else:
                self.reached, usage = True, getattr(response, "usage", None)
                tokens = (getattr(usage, name, 0) or 0 for name in ("prompt_tokens", "completion_tokens"))
                return Reply(self._answer(response), *tokens)
        raise CancelledError

    def _request(self, prompt: Prompt, stop: threading.Event) -> dict[str, Any]:
        import httpx

        settings = self.settings
        request: dict[str, Any] = {
            "model": settings.model,
            "messages": [{"role": "user", "content": prompt.text}],
            "max_tokens": prompt.max_tokens + settings.thinking_tokens,
            "max_retries": 0,
        }
        if settings.is_local:
            return request | {
                "words": prompt.words,
                "device": self._device,
                "cancelled": lambda: stop.is_set(),
            }
        request |= {
            "api_base": settings.address,
            "api_key": self._key,
            "timeout": httpx.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_SECONDS)),
            "temperature": settings.temperature,
            "reasoning_effort": settings.reasoning_effort,
            "drop_params": True,
        }
        body = settings.extra_body
        # Left to think, a model such as Qwen3 spends its whole limit before it answers.
        if settings.provider.startswith("ollama"):
            request |= {
                "num_ctx": settings.context_tokens,
                "reasoning_effort": settings.reasoning_effort or "none",
            }
        elif settings.provider in ("hosted_vllm", "llamafile") and not settings.reasoning_effort:
            body = {"chat_template_kwargs": {"enable_thinking": False}} | body
        elif settings.provider == "openai" and settings.address and not os.environ.get("OPENAI_API_KEY"):
            request["api_key"] = (
                self._key or "none"
            )  # the client insists on one even where the server does not
        return request | ({"extra_body": body} if body else {})

    def _answer(self, response: Any) -> Answer:
        choice = response.choices[0] if response.choices else None
        if choice and choice.finish_reason == "length":
            return Answer(error="the LLM's answer was cut short at its token limit (see llm.thinking_tokens)")
        if choice and choice.finish_reason == "content_filter":
            return Answer(error="the LLM's provider withheld the answer")
        text = _THINKING.sub("", (choice and choice.message.content) or "").strip()
        return Answer(self._clean(text)) if text else Answer(error="the LLM's answer was empty")

    def _judge(self, error: Exception, last: bool) -> tuple[str, bool]:
        """What went wrong, and whether it may pass."""
        settings, status = self.settings, getattr(error, "status_code", None) or 500
        address = urlsplit(settings.address or "").netloc.rpartition("@")[2]
        who = settings.model + (f" at {address}" if address else "")
        detail = " ".join(self._clean(str(error)).partition("Traceback")[0].split())[:300]
        if isinstance(error, litellm().ContextWindowExceededError):
            self.reached = True
            return f"the prompt is too long for {settings.model}; lower llm.context_tokens", False
        if settings.is_local:
            raise ComponentError(f"The model {who} failed: {detail}") from None
        if any(type(cause).__name__ in _NO_CONNECTION for cause in _causes(error)):
            if last or not self.reached:
                raise InputError(f"Cannot reach {who}. Start the server, or check llm.api_base.") from None
            return "", True
        # A server's own words on a bad key may quote part of it, which no redaction would find.
        refused = status in (401, 403) or isinstance(error, litellm().AuthenticationError)
        if refused or (not self.reached and _NO_KEY.search(detail)):
            raise InputError(
                f"{who} refused the key, or got none. Set the provider's usual environment variable, such as "
                "OPENAI_API_KEY, or name another in llm.api_key_env."
            ) from None
        if status in (402, 404):
            advice = (
                "Check the account's credit" if status == 402 else "Check the model's name and llm.api_base"
            )
            raise InputError(f"{who} refused the call. {advice}. ({detail})") from None
        if isinstance(error, litellm().Timeout):
            return f"the LLM gave no answer within llm.timeout = {settings.timeout:g} s", True
        self.reached = True
        return f"the LLM call failed with status {status} ({detail})", status in (
            408,
            409,
            429,
        ) or status >= 500

    def _clean(self, text: str) -> str:
        """Also without lone surrogates, which JSON lets through and no file can hold."""
        return redact(text, self._key).encode(errors="replace").decode()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(error: Exception) -> float | None:
    for cause in _causes(error):
        headers = getattr(getattr(cause, "response", None), "headers", {})
        if re.fullmatch(r"\d+(\.\d+)?", seconds := headers.get("retry-after", "")):
            return min(float(seconds), _LONGEST_WAIT)
    return None
