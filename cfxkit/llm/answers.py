"""Finished answers in the cache."""

from collections.abc import Mapping

from cfxkit.base.store import Store
from cfxkit.llm.records import Prompt, ends_a_sentence
from cfxkit.llm.settings import LLMSettings
from cfxkit.llm.thinking import without_thoughts

_FINISHED = "\n"
"""Ends each answer that is known to be finished. Those that cfxkit 0.3.0 kept end in no white space."""


def keep_answer(store: Store, key: str, text: str) -> None:
    store.put({key: (text + _FINISHED).encode()})


def kept_answers(store: Store, prompts: Mapping[str, Prompt], settings: LLMSettings) -> dict[str, str]:
    """By key, for those prompts that have one."""
    answers = {}
    for key, content in store.get(prompts).items():
        text = content.decode()
        if text.endswith(_FINISHED):
            answers[key] = text.removesuffix(_FINISHED)
        elif without_thoughts(text) and not _may_be_cut_short(text, prompts[key], settings):
            answers[key] = without_thoughts(text)
    return answers


def _may_be_cut_short(text: str, prompt: Prompt, settings: LLMSettings) -> bool:
    """cfxkit 0.3.0 kept whatever an ollama/ model had written when it reached its limit."""
    if settings.prefix != "ollama" or ends_a_sentence(text) or text.endswith(("}", "```")):
        return False
    # A token is at least a byte, but thoughts may have used up any part of the limit.
    return len(text.encode()) >= prompt.max_tokens or bool(settings.reasoning_effort)
