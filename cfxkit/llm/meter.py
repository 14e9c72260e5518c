"""Counts a run's LLM calls, and holds them to the limit."""

import threading
from collections import defaultdict

from attrs import define

from cfxkit.base.errors import InputError
from cfxkit.llm.settings import LLMSettings


@define
class Usage:
    calls: int = 0
    """Prompts sent; further attempts at one do not count."""
    cached: int = 0
    failed: int = 0
    prompt_tokens: int = 0
    answer_tokens: int = 0


class Meter:
    def __init__(self) -> None:
        self.by_model: dict[str, Usage] = defaultdict(Usage)
        self._limited = 0
        self._lock = threading.Lock()

    def reserve(self, settings: LLMSettings, calls: int = 1) -> None:
        """Raises InputError past `max_calls`, which by default spares local models."""
        limit = settings.call_limit
        if limit is None:
            return
        with self._lock:
            self._limited += calls
            if self._limited > limit:
                raise InputError(
                    f"The run may need {self._limited:,} LLM calls, but llm.max_calls is {limit:,}. "
                    f"Ask about fewer users, or raise it, as with --set llm.max_calls={self._limited}."
                )

    def count(self, settings: LLMSettings, **amounts: int) -> None:
        with self._lock:
            usage = self.by_model[settings.model]
            for name, amount in amounts.items():
                setattr(usage, name, getattr(usage, name) + amount)
