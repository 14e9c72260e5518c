"""What each kind of failed call means: try again, give up on this prompt, or stop the run."""

import re
from collections.abc import Iterator
from typing import Any

from attrs import frozen

from cfxkit.base.errors import InputError
from cfxkit.llm.access import Access
from cfxkit.llm.exchange import DeadlineError
from cfxkit.llm.library import litellm
from cfxkit.llm.redaction import redact_error
from cfxkit.llm.settings import LLMSettings

LONGEST_WAIT = 60
_LONGEST_DETAIL = 400
_NO_CONNECTION = {"ConnectError", "ConnectTimeout", "ConnectionRefusedError", "gaierror", "ProxyError"}
# litellm reports a key that was never set as the server's own failure.
_NO_KEY = re.compile(
    r"\b(missing|unable to locate|could not resolve)\b.{0,40}(api.?key|credentials|auth)", re.IGNORECASE
)
# OpenAI says this with status 429 and Anthropic with 400, which otherwise concern only one call.
_NO_CREDIT = re.compile("insufficient_quota|credit balance is too low")
# OpenRouter says this with status 403, which otherwise concerns the key.
_MODERATED = re.compile("moderation|flagged|content.policy|guardrail|request blocked", re.IGNORECASE)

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


@frozen
class Failure:
    cause: str
    transient: bool = False
    blames_prompt: bool = False
    """Whether the server works, and may well answer another prompt."""


def too_long(settings: LLMSettings) -> str:
    return f"the prompt is too long for {settings.model}; fit llm.context_tokens to the model's context"


def diagnose(error: Exception, settings: LLMSettings, *, sent: bool, reached: bool, last: bool) -> Failure:
    """Raises InputError for what no other prompt would escape either.

    `sent` says whether this request left, `reached` whether the server has ever replied, and `last` whether
    no retry is left.
    """
    access = Access(settings)
    status = getattr(error, "status_code", None) or 500
    message = str(error).partition("Traceback")[0].encode(errors="replace").decode()
    detail = redact_error(message, access.named_key)[:_LONGEST_DETAIL]
    causes = list(_causes(error))

    if isinstance(error, litellm().ContextWindowExceededError) or status == 413:
        return Failure(too_long(settings), blames_prompt=True)
    if any(isinstance(cause, ImportError) for cause in causes):
        raise InputError(f"{settings.label} needs a library that is not installed. ({detail})") from None
    if any(type(cause).__name__ in _NO_CONNECTION for cause in causes):
        if last or not reached:
            advice = "Start the server, or check llm.api_base."
            raise InputError(f"Cannot reach {settings.label}. {advice}") from None
        return Failure("the connection to the LLM failed", transient=True)
    if isinstance(error, DeadlineError | litellm().Timeout):
        return Failure(f"the LLM gave no answer within llm.timeout = {settings.timeout:g} s", transient=True)
    if isinstance(error, litellm().ContentPolicyViolationError) or (
        status == 403 and _MODERATED.search(message)
    ):
        return Failure(f"{WITHHELD} ({detail})", blames_prompt=True)

    refused = status in (401, 403) or isinstance(error, litellm().AuthenticationError)
    if refused or (not reached and _NO_KEY.search(detail)):
        advice = _advice_on_keys(access)
        raise InputError(f"{settings.label} refused the key, or got none. {advice} ({detail})") from None
    if status == 402 or any(_NO_CREDIT.search(_with_body(cause)) for cause in causes):
        advice = "Check the account's credit."
        raise InputError(f"{settings.label} refused the call. {advice} ({detail})") from None
    if status == 404:
        advice = "Check the model's name and llm.api_base."
        raise InputError(f"{settings.label} refused the call. {advice} ({detail})") from None
    if not sent and not reached:
        raise InputError(f"litellm could not prepare a call to {settings.label}. ({detail})") from None
    transient = status in (408, 409, 429) or status >= 500
    return Failure(f"the LLM call failed with status {status} ({detail})", transient)


def retry_after(error: Exception) -> float | None:
    """The pause that the server asks for, in seconds."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        seconds = getattr(response, "headers", {}).get("retry-after", "")
        if re.fullmatch(r"\d+(\.\d+)?", seconds):
            return min(float(seconds), LONGEST_WAIT)
    return None


def _advice_on_keys(access: Access) -> str:
    if access.named_key:
        return "Check the variable that llm.api_key_env names."
    if access.is_usual_address:
        return "Set the provider's usual variable, such as OPENAI_API_KEY, or name one in llm.api_key_env."
    return "Only a provider's usual address gets its usual key. Name this one's variable in llm.api_key_env."


def _with_body(error: BaseException) -> str:
    """The message, and the server's error object, which has its code."""
    return f"{error} {getattr(error, 'body', '')}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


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
