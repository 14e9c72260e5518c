"""The ranker that asks an LLM: equation 17 of the CausalX paper, and its two LLM baselines."""

from collections.abc import Sequence
from string import Template
from typing import Literal

import numpy as np
from attrs import frozen, validators

from cfxkit import (
    Answer,
    Choice,
    Context,
    Demand,
    Floats,
    Indices,
    InputError,
    Prompt,
    Ranker,
    Ranking,
    Slate,
    option,
    template_option,
)
from cfxkit_causalx.listed import read_ranking
from cfxkit_causalx.prompting import TYPICAL_REASONS, AsksAboutItems, numbered
from cfxkit_causalx.similarity import ranking_from, unmatched_reasons

_PROMPT = """A person recently chose:
$history

Reasons that drive this person's choices:
$reasons"""
_LIST = """

Candidates:
{candidates}

Rank all candidates by how likely this person is to choose them next, following the reasons if there \
are any. {manner} {{"ranking": [candidate numbers, best first], "reasons": [for each of the first five, \
the number of the reason that most supports it, or 0]}}"""
_AT_ONCE = "Answer with only this JSON object:"
_STEP_BY_STEP = "Think step by step about their taste, in under 150 words. End with this JSON object:"
_THINK = "\n\nThink step by step, in under 40 words: what do they like, and what would they want next?"
_ASK = "Name the title that this person will choose next."
_OPENING = "The next title is:"
_TOKENS_PER_CANDIDATE = 5
_TOKENS_AROUND_THE_LIST = 100
_TOKENS_TO_THINK = 400
_THOUGHT_WORDS = 40


@frozen(kw_only=True, slots=False)
class LLMRanker(AsksAboutItems, Ranker):
    """An LLM ranks the candidates from the reasons and the newest history, or from the history alone."""

    mode: Literal["list", "likelihood"] | None = option(
        None, "Write the list, or score each title. Default: likelihood for local/ models, list for others."
    )
    chain_of_thought: bool = option(False, "Let the model reason in words first.")
    history: int = option(10, "The most items of the history in a prompt.", validators.ge(0))
    prompt: str = template_option(_PROMPT, ["reasons"], ["history"])
    needs_reasons = False

    def demand(self, users: Indices, context: Context) -> Demand:
        calls = 1
        if self._scores_titles(context):  # the titles given the user, and alone
            calls = 3 if self.chain_of_thought else 2
        items = context.rng("estimate").integers(context.data.n_items, size=context.slate_size)
        total = Demand()
        for user in users:
            slate = Slate(user, context.data.train.of(user), items, np.zeros(len(items)))
            total += Demand.of(self._list_prompt(slate, TYPICAL_REASONS, context), calls)
        return total

    def rank(
        self, slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: Context
    ) -> list[Ranking]:
        if self._scores_titles(context):
            return self._by_likelihood(slates, reasons, context)
        answers = context.llm.ask(
            [self._list_prompt(*one, context) for one in zip(slates, reasons, strict=True)]
        )
        return [
            Ranking(error=answer.error) if answer.error else read_ranking(answer.text, slate, len(texts))
            for answer, slate, texts in zip(answers, slates, reasons, strict=True)
        ]

    def _scores_titles(self, context: Context) -> bool:
        if self.mode == "likelihood" and not context.llm.settings.is_local:
            raise InputError(f'mode = "likelihood" needs a local/ model, not {context.llm.settings.model}.')
        return context.llm.settings.is_local and self.mode != "list"

    def _portrait(self, slate: Slate, reasons: Sequence[str], context: Context) -> str:
        newest = slate.history[max(0, len(slate.history) - self.history) :]
        return Template(self.prompt).substitute(
            history=self.listing(newest, context.data), reasons=numbered(reasons)
        )

    def _list_prompt(self, slate: Slate, reasons: Sequence[str], context: Context) -> Prompt:
        question = _LIST.format(
            candidates=numbered(self.line(item, context.data) for item in slate.candidates),
            manner=_STEP_BY_STEP if self.chain_of_thought else _AT_ONCE,
        )
        tokens = _TOKENS_PER_CANDIDATE * len(slate.candidates) + _TOKENS_AROUND_THE_LIST
        if self.chain_of_thought:
            tokens += _TOKENS_TO_THINK
        return Prompt(self._portrait(slate, reasons, context) + question, tokens)

    def _by_likelihood(
        self, slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: Context
    ) -> list[Ranking]:
        """A title's likelihood given the user, less that alone, or short and famous titles would win."""
        unmatched = []
        portraits = []
        for slate, texts in zip(slates, reasons, strict=True):
            titles = [self.line(item, context.data) for item in slate.candidates]
            unmatched.append(unmatched_reasons(texts, context, titles))
            matched = [text for at, text in enumerate(texts) if at not in unmatched[-1]]
            portraits.append(self._portrait(slate, matched, context))
        thoughts = [Answer()] * len(slates)
        if self.chain_of_thought:
            thoughts = context.llm.ask(
                [Prompt(text + _THINK, _TOKENS_TO_THINK, _THOUGHT_WORDS) for text in portraits]
            )
        data = context.data
        choices = [
            Choice(
                text,
                [f" {data.describe(item, 0) or self.line(item, data)}" for item in slate.candidates],
                _OPENING,
            )
            for slate, portrait, thought in zip(slates, portraits, thoughts, strict=True)
            if not thought.error
            for text in ("\n\n".join(filter(None, [portrait, thought.text, _ASK])), _ASK)
        ]
        scores = iter(context.llm.likelihoods_of(choices))
        rankings = []
        for slate, texts, ignored, thought in zip(slates, reasons, unmatched, thoughts, strict=True):
            given, alone = (None, None) if thought.error else (next(scores), next(scores))
            if given is None or alone is None:
                rankings.append(Ranking(error=thought.error or "the prompt does not fit the model's context"))
            else:
                nearness = self._nearness(slate, texts, context)
                rankings.append(ranking_from(slate, np.subtract(given, alone), nearness, ignored))
        return rankings

    def _nearness(self, slate: Slate, reasons: Sequence[str], context: Context) -> Floats:
        """[candidates, reasons]: a likelihood names no reason, so support goes by similarity of text."""
        if not reasons:
            return np.zeros((len(slate.candidates), 0))
        lines = [self.line(item, context.data) for item in slate.candidates]
        vectors = context.embed([*lines, *reasons], context.reasons.embedder)
        return vectors[: len(lines)] @ vectors[len(lines) :].T
