"""What a component that asks an LLM declares."""

import string
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
from attrs import frozen, validators

from cfxkit.arrays import Indices
from cfxkit.config.options import option
from cfxkit.errors import suggest
from cfxkit.llm.records import Demand
from cfxkit.llm.settings import LLMSettings, check_address, check_variable

if TYPE_CHECKING:
    from cfxkit.context import Context


@frozen(kw_only=True, slots=False)
class AsksLLM(ABC):
    """The base of components that use `context.llm`."""

    model: str | None = option(None, "Ask this model instead of llm.model.", validators.min_len(1))
    api_base: str | None = option(None, "Its address.", check_address)
    api_key_env: str | None = option(None, "The environment variable that holds its key.", check_variable)

    @abstractmethod
    def demand(self, users: Indices, context: "Context") -> Demand:
        """The most that a run on these users will ask. It is stated, and held to `max_calls`, beforehand."""

    def llm_settings(self, shared: LLMSettings) -> LLMSettings:
        """The pipeline's, with this component's changes. A key never follows to another server."""
        wanted = LLMSettings(self.model or shared.model, self.api_base)
        if wanted.provider == shared.provider and self.api_base in (None, shared.api_base):
            return attrs.evolve(
                shared, model=wanted.model, api_key_env=self.api_key_env or shared.api_key_env
            )
        names = ("max_calls", "concurrency", "timeout", "retries", "context_tokens")
        limits = {name: getattr(shared, name) for name in names}
        return attrs.evolve(wanted, api_key_env=self.api_key_env, **limits)


def template_option(default: str, required: Sequence[str], optional: Sequence[str] = ()) -> Any:
    """An option that holds a prompt with `$name` placeholders, for `string.Template`."""
    names = [*required, *optional]

    def check(_: object, __: object, text: str) -> None:
        template = string.Template(text)
        if not template.is_valid():
            raise ValueError("a $ must start a placeholder. Write $$ for the sign itself.")
        for name in template.get_identifiers():
            if name not in names:
                raise ValueError(f"unknown placeholder ${name}. {suggest(name, names)}")
        for name in required:
            if name not in template.get_identifiers():
                raise ValueError(f"must contain ${name}.")

    return option(default, f"The prompt, with {', '.join(f'${name}' for name in names)}.", check)
