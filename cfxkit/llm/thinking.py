"""Reasoning models think before they answer: the room that this takes, and the answer without it."""

import re

from cfxkit.llm.prices import listing
from cfxkit.llm.records import Prompt
from cfxkit.llm.settings import LLMSettings

USUAL_THINKING_TOKENS = 4096
# litellm turns an effort into one of these budgets, and Claude refuses a limit that is not above it.
_BUDGETS = {"minimal": 1024, "low": 1024, "medium": 2048, "high": 4096, "xhigh": 8192, "max": 16384}
# Some chat templates put the opening tag into the prompt, so only the closing one comes back.
_END_OF_THOUGHTS = re.compile(r"</think>|</thinking>|</thought>|\[/THINK\]|<\|channel\|>final<\|message\|>")
_START_OF_THOUGHTS = ("<think>", "<thinking>", "<thought>", "[THINK]", "<|channel|>analysis")


def without_thoughts(text: str) -> str:
    """Empty if the thoughts never end."""
    answer = _END_OF_THOUGHTS.split(text)[-1].strip()
    return "" if answer.startswith(_START_OF_THOUGHTS) else answer


def is_asked_to_think(settings: LLMSettings) -> bool:
    return settings.reasoning_effort not in (None, "", "none")


def is_thinking_claude(settings: LLMSettings) -> bool:
    is_claude = settings.provider == "anthropic" or "claude" in settings.model.lower()
    return is_claude and is_asked_to_think(settings)


def is_gpt_oss(settings: LLMSettings) -> bool:
    """This model cannot be told not to think."""
    return "gpt-oss" in settings.model.lower() and not settings.is_local


def thinking_room(settings: LLMSettings) -> int:
    """The tokens that are added to every answer's limit."""
    budget = _BUDGETS.get(settings.reasoning_effort or "", 0)
    if settings.thinking_tokens and is_thinking_claude(settings):
        return max(settings.thinking_tokens, budget)
    if settings.thinking_tokens:
        return settings.thinking_tokens
    if is_asked_to_think(settings) or is_gpt_oss(settings) or listing(settings).get("supports_reasoning"):
        return max(USUAL_THINKING_TOKENS, budget)
    return 0


def room_for_a_second_try(settings: LLMSettings, prompt: Prompt) -> int:
    """For a model of which it is not known whether it thinks, after it was cut short. Otherwise 0."""
    if thinking_room(settings) or listing(settings):
        return 0
    unused = settings.context_tokens - prompt.most_context_tokens
    return max(0, min(USUAL_THINKING_TOKENS, unused))
