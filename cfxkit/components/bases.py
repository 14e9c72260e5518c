"""Base classes that do part of a component's work."""

import string
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from attrs import frozen, validators

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.errors import suggest
from cfxkit.base.options import EmbedderName, option
from cfxkit.components.context import Context
from cfxkit.components.kinds import Generator, Reader
from cfxkit.components.probe import Probe
from cfxkit.components.records import Given, Proposal, Query
from cfxkit.llm.embedder import embedder_option
from cfxkit.llm.records import Demand
from cfxkit.llm.settings import LLMSettings, check_address, check_variable

_FIRST_BLOCK = 8


@frozen(kw_only=True, slots=False)
class AsksLLM(ABC):
    """The base of components that use `context.llm`."""

    model: str | None = option(None, "Ask this model instead of llm.model.", validators.min_len(1))
    api_base: str | None = option(None, "Its address.", check_address)
    api_key_env: str | None = option(None, "The environment variable that holds its key.", check_variable)

    @abstractmethod
    def demand(self, users: Indices, context: Context) -> Demand:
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


@frozen(kw_only=True, slots=False)
class ReasonSource(Reader):
    """Gives reasons. Core keeps those of training interactions, and clusters them by these shared options."""

    embedder: EmbedderName = embedder_option()
    dimensions: int = option(20, "Embeddings are reduced to this many before clustering.", validators.ge(1))
    smallest_cluster: int = option(
        3, "Mentions that it takes to form a reason.", validators.ge(2), validators.le(100)
    )

    @abstractmethod
    def read(self, context: Context) -> Iterable[Given]: ...


@frozen(kw_only=True, slots=False)
class ImportanceExplainer(Generator):
    """A generator that removes items from the most important on, until the recommendation really changes."""

    max_size: int | None = option(None, "The most items in a set.", validators.ge(1))
    needs = frozenset({"what-if"})

    @abstractmethod
    def importance(self, queries: Sequence[Query], context: Context) -> Sequence[Floats]:
        """By user, how much each item of the history speaks for the recommendation."""

    def generate(self, queries: Sequence[Query], context: Context) -> list[Proposal]:
        scores = self.importance(queries, context)
        return [
            self._shortest_prefix(context.probe(query), importance)
            for query, importance in zip(queries, scores, strict=True)
        ]

    def _shortest_prefix(self, probe: Probe, importance: Floats) -> Proposal:
        if np.shape(importance) != probe.query.history.shape or not np.isfinite(importance).all():
            raise ValueError("it must give a finite importance for each item of the history")
        order = np.argsort(-importance, kind="stable")
        order = order[probe.query.removable[order]]
        most = min(len(order), self.max_size or len(order))
        tried = 0
        # Removing more can undo a flip, so no size is skipped.
        while tried < most:
            sizes = np.arange(tried, min(most, max(_FIRST_BLOCK, 2 * tried))) + 1
            kept = probe.without_prefixes(order, sizes)
            flips = probe.flips(kept)
            tried = int(sizes[-1])
            if (flips.margins > 0).any():
                at = (flips.margins > 0).argmax()
                return Proposal((probe.candidate(kept[at], flips.rivals[at]),), importance=importance)
        return Proposal(exhausted=most < len(order), importance=importance)
