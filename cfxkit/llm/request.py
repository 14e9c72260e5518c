"""The arguments of litellm's `completion` for one prompt, in the form that each provider accepts."""

from typing import Any

from cfxkit.llm.records import Prompt
from cfxkit.llm.settings import LLMSettings
from cfxkit.llm.thinking import is_asked_to_think, is_gpt_oss, is_thinking_claude, thinking_room

_CONNECT_SECONDS = 10


def build_request(settings: LLMSettings, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
    import httpx

    request: dict[str, Any] = {
        "model": settings.model,
        "messages": [{"role": "user", "content": prompt.text}],
        "max_tokens": max_tokens,
        "max_retries": 0,
        "api_base": settings.address,
        "timeout": httpx.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_SECONDS)),
        "temperature": settings.temperature,
        "reasoning_effort": settings.reasoning_effort,
        "drop_params": True,
    }
    body = settings.extra_body
    if settings.family == "ollama":
        # litellm's ollama/ route calls every answer finished.
        request["model"] = f"ollama_chat/{settings.name}"
        del request["reasoning_effort"]
        body = _merged(_ollama_body(settings, max_tokens), body)
    elif settings.provider in ("hosted_vllm", "llamafile") and not is_asked_to_think(settings):
        del request["reasoning_effort"]
        body = _merged({"chat_template_kwargs": {"enable_thinking": False}}, body)
    elif is_thinking_claude(settings):
        del request["temperature"]  # it refuses any but its own
    if body:
        request["extra_body"] = body
    return request


def _ollama_body(settings: LLMSettings, max_tokens: int) -> dict[str, Any]:
    think: bool | str | None = is_asked_to_think(settings)
    if is_gpt_oss(settings):  # it takes only a level
        think = settings.reasoning_effort if think else "low"
    # Prompts are sized to leave room only for the thinking tokens that the pipeline names.
    context = settings.context_tokens + thinking_room(settings) - settings.thinking_tokens
    return {
        "think": think,
        "options": {"num_ctx": context, "num_predict": max_tokens, "temperature": settings.temperature},
        # Otherwise Ollama drops part of a prompt that does not fit, and answers all the same.
        "truncate": False,
        "shift": False,
    }


def _merged(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    merged = defaults | given
    for name, value in given.items():
        if isinstance(value, dict) and isinstance(defaults.get(name), dict):
            merged[name] = defaults[name] | value
    return merged
