"""The greedy profile filter of the LLM-augmented ACCENT paper, with an optional shortlist."""

from collections.abc import Sequence
from string import Template

import numpy as np
from attrs import define, field, frozen, validators

from cfxkit import (
    Answer,
    AsksLLM,
    Context,
    Demand,
    Drop,
    Filtering,
    Floats,
    Indices,
    Prompt,
    Query,
    option,
    spans,
    template_option,
)
from cfxkit_llm_profile.embedding import TextFilter, leave_one_out_shifts, shifts_from

# Small models follow an instruction only if it comes after the list.
_PROMPT = """A person chose these items:
$items

In one paragraph of under $words words, sum up the recurring themes, tones and character types that this \
person likes. Do not mention any title or broad genre. Begin with "This person is drawn to"."""
_TOKENS_PER_WORD = 2
_TOKENS_TO_END_A_SENTENCE = 80
_USERS_AT_ONCE = 64


@define
class _Search:
    """One user's rounds."""

    items: list[int]
    """Those still in the profile, oldest first."""
    first_profile: str | None = None
    drops: list[Drop] = field(factory=list)
    error: str | None = None


@frozen(kw_only=True, slots=False)
class ProfileFilter(AsksLLM, TextFilter):
    """Drops, one by one, the item whose absence most changes an LLM's profile of the user."""

    shortlist: int | None = option(
        None, "Each round, try only this many items: the oddest by description embedding.", validators.ge(1)
    )
    words: int = option(300, "The length that a profile must stay under.", validators.ge(1))
    prompt: str = template_option(_PROMPT, ["items"], ["words"])

    def demand(self, users: Indices, context: Context) -> Demand:
        histories = [context.data.train.of(user).tolist() for user in users]
        lines = self.lines(histories, context.data)
        total = Demand()
        for history in histories:
            items = self.fitting(history, lines, context)
            rounds = range(len(items), max(len(items) - self.drop, 1), -1)
            calls = sum(min(left, self.shortlist or left) for left in rounds)
            if rounds:
                calls += 1  # the profile of the whole history
            total += Demand.of(self.prompt_for(items, lines), calls)
        return total

    def keep(self, queries: Sequence[Query], context: Context) -> list[Filtering]:
        histories = [query.history[query.removable].tolist() for query in queries]
        lines = self.lines(histories, context.data)
        searches = [_Search(self.fitting(history, lines, context)) for history in histories]
        vectors = self.vectors(lines, context) if self.shortlist else {}
        for span in spans(len(searches), _USERS_AT_ONCE):
            for _ in range(self.drop):
                going = [search for search in searches[span] if len(search.items) > 1 and not search.error]
                if not going:
                    break
                self._round(going, lines, vectors, context)
        return [Filtering(tuple(search.drops), search.first_profile, search.error) for search in searches]

    def prompt_for(self, items: Sequence[int], lines: dict[int, str]) -> Prompt:
        listing = "\n".join(f"- {lines[item]}" for item in items)
        text = Template(self.prompt).substitute(items=listing, words=self.words)
        return Prompt(text, self.words * _TOKENS_PER_WORD + _TOKENS_TO_END_A_SENTENCE, self.words)

    def fitting(self, history: Sequence[int], lines: dict[int, str], context: Context) -> list[int]:
        """The newest items that fit one prompt, and at least two. Older ones stay removable."""
        items = [item for item in history if item in lines]
        sizes = np.cumsum([len(f"- {lines[item]}\n".encode()) for item in reversed(items)])
        return items[-max(2, int((sizes <= context.llm.room(self.prompt_for([], lines))).sum())) :]

    def _round(
        self, searches: list[_Search], lines: dict[int, str], vectors: dict[int, Floats], context: Context
    ) -> None:
        tried = [self._suspects(search.items, vectors) for search in searches]
        # After the first round the base is the last round's winner, so it is cached and costs nothing.
        prompts = [
            self.prompt_for([item for item in search.items if item != without], lines)
            for search, suspects in zip(searches, tried, strict=True)
            for without in (None, *suspects)
        ]
        answers = context.llm.ask(prompts)
        texts = [answer.text for answer in answers if not answer.error]
        embedded = dict(zip(texts, context.embed(texts, self.embedder), strict=True))
        remaining = iter(answers)
        for search, suspects in zip(searches, tried, strict=True):
            _drop_one(search, suspects, [next(remaining) for _ in (None, *suspects)], embedded)

    def _suspects(self, items: list[int], vectors: dict[int, Floats]) -> list[int]:
        if self.shortlist is None:
            return list(items)
        shifts = leave_one_out_shifts(np.array([vectors[item] for item in items]))
        return [items[at] for at in sorted(np.argsort(-shifts, kind="stable")[: self.shortlist])]


def _drop_one(
    search: _Search, suspects: list[int], answers: list[Answer], embedded: dict[str, Floats]
) -> None:
    """`answers` are the base profile, then the profile without each suspect. A tie goes to the oldest."""
    search.error = next((answer.error for answer in answers if answer.error), None)
    if not search.error:
        base, *others = (answer.text for answer in answers)
        shifts = shifts_from(embedded[base], np.array([embedded[text] for text in others]))
        winner = int(shifts.argmax())
        search.first_profile = search.first_profile or base
        search.items.remove(suspects[winner])
        search.drops.append(Drop(suspects[winner], float(shifts[winner]), others[winner]))
