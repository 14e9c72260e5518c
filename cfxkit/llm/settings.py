"""The `[llm]` table."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import attrs
from attrs import frozen, validators

from cfxkit.base.options import option, resolve_model_name
from cfxkit.llm.library import provider_of
from cfxkit.llm.pretrained import Pretrained
from cfxkit.llm.served import replacement_model

LOCAL = "local"
_MOST_REMOTE_CALLS = 2000
VLLM_ADDRESS = "http://localhost:8000/v1"
LLAMA_SERVER_ADDRESS = "http://127.0.0.1:8080/v1"
# litellm has several routes to some providers, which share their variables.
_FAMILIES = {
    "aiohttp_openai": "openai",
    "custom_openai": "openai",
    "text-completion-openai": "openai",
    "anthropic_text": "anthropic",
}
_LIKE_A_KEY = re.compile(r'(api.?key|secret|password|authorization|credentials?|[_"]token)":', re.IGNORECASE)


def check_address(_: object, __: object, address: str) -> None:
    parts = urlsplit(address)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("expected an address such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("must hold no password, key or query, as it is saved with the run. Use api_key_env.")


def check_variable(_: object, __: object, name: str) -> None:
    if not os.environ.get(name):  # the name is not repeated, in case it is the key itself
        raise ValueError("no such environment variable is set. Give the variable's name, not the key.")


def _check_body(_: object, __: object, body: dict[str, Any]) -> None:
    if _LIKE_A_KEY.search(json.dumps(body)):
        raise ValueError("must hold no key, as it is saved with the run. Use api_key_env.")


@frozen
class LLMSettings:
    model: str = option(
        f"{LOCAL}/HuggingFaceTB/SmolLM2-360M-Instruct",
        "Any litellm model string, or local/ and a Hugging Face name or folder.",
        validators.min_len(1),
    )
    api_base: str | None = option(None, "The server's address, if not the provider's usual.", check_address)
    api_key_env: str | None = option(None, "The environment variable that holds the key.", check_variable)
    max_calls: int | None = option(None, "Refuse a run that may need more calls.", validators.ge(0))
    concurrency: int = option(8, "Calls under way at once.", validators.ge(1), validators.le(256))
    timeout: float = option(300, "Seconds to wait for each attempt.", validators.gt(0))
    retries: int = option(2, "Further attempts after a passing failure.", validators.ge(0), validators.le(20))
    context_tokens: int = option(8192, "The room for a prompt and its answer.", validators.ge(256))
    temperature: float = option(0, "For remote models; local ones are always greedy.", validators.ge(0))
    reasoning_effort: str | None = option(None, 'For reasoning models, such as "low".')
    thinking_tokens: int = option(0, "Added to each answer's limit, for reasoning models.", validators.ge(0))
    extra_body: dict[str, Any] = option(attrs.Factory(dict), "Further fields of each request.", _check_body)

    def __attrs_post_init__(self) -> None:
        if self.is_local and (self.api_base or self.temperature or self.reasoning_effort or self.extra_body):
            raise ValueError(
                f"{self.model} runs in this process and is greedy, so api_base, temperature, "
                "reasoning_effort and extra_body do not apply. For a server, set a model such as openai/NAME."
            )

    @property
    def prefix(self) -> str:
        """Empty where litellm is left to tell the provider from the name."""
        return self.model.partition("/")[0] if "/" in self.model else ""

    @property
    def provider(self) -> str:
        return self.prefix or provider_of(self.model)

    @property
    def family(self) -> str:
        """The provider, by whichever of litellm's routes it is reached."""
        return _FAMILIES.get(self.provider, self.provider.removesuffix("_chat"))

    @property
    def is_local(self) -> bool:
        return self.prefix == LOCAL

    @property
    def call_limit(self) -> int | None:
        return _MOST_REMOTE_CALLS if self.max_calls is None and not self.is_local else self.max_calls

    @property
    def name(self) -> str:
        return self.model.removeprefix(f"{self.prefix}/")

    @property
    def address(self) -> str | None:
        """As given, or as the provider's usual variables give it; None for the provider's own."""
        if self.api_base:
            return self.api_base
        for ending in ("BASE_URL", "API_BASE"):
            if address := os.environ.get(f"{self.family.upper()}_{ending}"):
                return address
        # litellm knows the others' usual addresses.
        return VLLM_ADDRESS if self.provider == "hosted_vllm" else None

    @property
    def label(self) -> str:
        """The model and its host, for messages."""
        host = urlsplit(self.address or "").netloc.rpartition("@")[2]
        return f"{self.model} at {host}" if host else self.model

    def resolved(self, folder: Path) -> "LLMSettings":
        """With a local model's folder made absolute. Raises ValueError."""
        if not self.is_local:
            return self
        return attrs.evolve(self, model=f"{LOCAL}/{resolve_model_name(self.name, folder)}")

    def identity(self) -> list[Any]:
        """All that an answer depends on besides its prompt. Changing its form orphans cached answers."""
        if self.is_local:
            return [LOCAL, Pretrained.locate(self.name).identity]
        address = self.address and self.address.rstrip("/")
        # Ollama is told the context's size.
        context = self.context_tokens if self.prefix.startswith("ollama") else None
        thinking = [self.reasoning_effort, self.thinking_tokens]
        identity = [self.model, address, float(self.temperature), thinking, self.extra_body, context]
        if self.provider == "llamafile":
            replacement = replacement_model(address or LLAMA_SERVER_ADDRESS, self.name, self.api_key_env)
            if replacement:
                identity.append(replacement)
        return identity
