"""What components ask an LLM, and what they get."""

import re
from collections.abc import Sequence

from attrs import frozen

LEAST_BYTES_PER_TOKEN = 3
"""Few tokenisers need more than a token for three bytes, in any script."""
TEMPLATE_TOKENS = 64
"""The most that a chat template adds."""
_BYTES_PER_TOKEN = 4
_SENTENCE_END = re.compile(r"""([^\W\d_]{2}[.!?]["')\u201d]*|[\u3002\n])\s*$""")


def ends_a_sentence(text: str) -> bool:
    return _SENTENCE_END.search(text) is not None


@frozen
class Prompt:
    text: str
    max_tokens: int
    """The answer's limit, to which a reasoning model's room to think is added. A cut-off answer fails."""
    words: int | None = None
    """Small models ignore a requested length, so a `local/` one stops at the next sentence end after it."""

    @property
    def most_context_tokens(self) -> int:
        """How much of a model's context the prompt and its answer may take."""
        return len(self.text.encode()) // LEAST_BYTES_PER_TOKEN + TEMPLATE_TOKENS + self.max_tokens

    def is_answered_by(self, text: str) -> bool:
        return self.words is not None and len(text.split()) >= self.words and ends_a_sentence(text)


@frozen
class Choice:
    """Ways to go on with a reply that starts `opening`, for `LLM.likelihoods_of`."""

    prompt: str
    continuations: Sequence[str]
    opening: str = ""


@frozen
class Answer:
    text: str = ""
    error: str | None = None
    """Why there is no usable answer."""


@frozen
class Demand:
    """The most that a component will ask, if nothing is cached."""

    calls: int = 0
    prompt_tokens: int = 0
    answer_tokens: int = 0

    def __add__(self, other: "Demand") -> "Demand":
        return Demand(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.answer_tokens + other.answer_tokens,
        )

    @classmethod
    def of(cls, prompt: Prompt, calls: int = 1) -> "Demand":
        """`calls` prompts about as long as this one."""
        return cls(calls, calls * (len(prompt.text.encode()) // _BYTES_PER_TOKEN), calls * prompt.max_tokens)
