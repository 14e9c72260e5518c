"""Whether a server's answer is finished. litellm reports "stop" for most ways of breaking off."""

from typing import Any

CUT_SHORT = "the LLM's answer was cut short at its token limit (raise llm.thinking_tokens)"
WITHHELD = "the LLM's provider withheld the answer"

_FINISHED = {
    "stop",
    "stop_sequence",
    "stop_criteria",
    "end_turn",
    "end",
    "eos",
    "eos_token",
    "complete",
    "completed",
    "finish",
    "finished",
}
_REASON_FIELDS = ("finish_reason", "finishReason", "done_reason", "stop_reason", "stopReason")


def why_unfinished(choice: Any, body: dict[str, Any]) -> str | None:
    """From litellm's form of the answer, and the response as the server wrote it."""
    if choice.finish_reason == "length":
        return CUT_SHORT
    if choice.finish_reason == "content_filter":
        return WITHHELD
    if body.get("done") is False:  # Ollama
        return "the LLM's server broke off the answer"
    reason = _servers_reason(body) or choice.finish_reason
    if reason.lower() not in _FINISHED:
        return f"the LLM's server broke off the answer, with the reason {reason:.40}"
    return None


def _servers_reason(body: dict[str, Any]) -> str | None:
    answers = body.get("choices") or body.get("candidates") or [body]
    reasons = [answers[0].get(name) for name in _REASON_FIELDS]
    return next((reason for reason in reasons if reason and isinstance(reason, str)), None)
