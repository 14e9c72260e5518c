"""What litellm's list of models says about one."""

from typing import Any

from cfxkit.llm.library import litellm
from cfxkit.llm.settings import LLMSettings

_FREE_PROVIDERS = ("local", "ollama", "ollama_chat", "hosted_vllm", "llamafile", "lm_studio")


def listing(settings: LLMSettings) -> dict[str, Any]:
    """Empty for a model that is not listed, and for the user's own servers, whose names mean nothing."""
    if settings.provider in _FREE_PROVIDERS:
        return {}
    models = litellm().model_cost
    return dict(models.get(settings.model) or models.get(settings.name, {}))


def price(settings: LLMSettings, prompt_tokens: int, answer_tokens: int) -> float | None:
    """In US dollars; None where it is not known."""
    if settings.provider in _FREE_PROVIDERS:
        return 0.0
    entry = listing(settings)
    if entry.get("input_cost_per_token") is None:
        return None
    prompt_price = prompt_tokens * entry["input_cost_per_token"]
    answer_price = answer_tokens * entry.get("output_cost_per_token", 0)
    return float(prompt_price + answer_price)
