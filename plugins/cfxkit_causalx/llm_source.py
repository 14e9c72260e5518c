"""Reasons that an LLM writes for training interactions."""

import re
from collections.abc import Iterator
from string import Template

import numpy as np
from attrs import frozen, validators

from cfxkit import Context, Demand, Given, Indices, Prompt, ReasonSource, option, spans, template_option
from cfxkit_causalx.bullets import list_entries
from cfxkit_causalx.prompting import AsksAboutItems

# It gives no example, because small models copy one instead of answering.
_PROMPT = """A person chose these earlier:
$history

Then they chose: $item

List three themes or qualities of this last choice that appeal to them, as a numbered list of short \
phrases. Name no titles."""
_MOST_TOKENS = 160
_ENOUGH_WORDS = 24
_PROMPTS_AT_ONCE = 4096
_PROMPTS_FOR_AN_ESTIMATE = 200
_LONGEST_REASON = 300
_YEAR_AND_ARTICLE = re.compile(r"(, (The|An?))?(\s*\(.*\))*\s*$")


@frozen(kw_only=True, slots=False)
class LLMSource(AsksAboutItems, ReasonSource):
    """An LLM lists why each training interaction happened, given the items before it."""

    sample: int | None = option(None, "Ask about only this many random interactions.", validators.ge(1))
    history: int = option(10, "The most earlier items in a prompt.", validators.ge(0))
    prompt: str = template_option(_PROMPT, ["item"], ["history"])

    def demand(self, users: Indices, context: Context) -> Demand:
        rows = self._rows(context)
        shares = np.array_split(rows, min(len(rows), _PROMPTS_FOR_AN_ESTIMATE))
        return sum((Demand.of(self._prompt(share[0], context), len(share)) for share in shares), Demand())

    def read(self, context: Context) -> Iterator[Given]:
        data = context.data
        rows = self._rows(context)
        for span in spans(len(rows), _PROMPTS_AT_ONCE):
            answers = context.llm.ask([self._prompt(row, context) for row in rows[span]])
            for row, answer in zip(rows[span], answers, strict=True):
                item = int(data.train.items[row])
                sentences = [
                    text
                    for text in list_entries(answer.text)
                    if len(text) <= _LONGEST_REASON and not names(text, data.titles[item])
                ]
                yield Given(int(data.train.users[row]), item, sentences, answer.error)

    def _rows(self, context: Context) -> Indices:
        """A larger sample holds every smaller one, so its answers are partly cached."""
        return np.sort(context.rng("sample").permutation(len(context.data.train.items))[: self.sample])

    def _prompt(self, row: int, context: Context) -> Prompt:
        data = context.data
        train = data.train
        earlier = train.items[max(train.offsets[train.users[row]], row - self.history) : row]
        text = Template(self.prompt).substitute(
            history=self.listing(earlier, data), item=self.line(train.items[row], data)
        )
        return Prompt(text, _MOST_TOKENS, _ENOUGH_WORDS)


def names(sentence: str, title: str) -> bool:
    """Whether the sentence has the title. A one-word title counts only as written, as it may be any word."""
    bare = _YEAR_AND_ARTICLE.sub("", title[:_LONGEST_REASON])
    flags = re.IGNORECASE if " " in bare else re.NOFLAG
    return bool(bare and re.search(rf"(?<!\w){re.escape(bare)}(?!\w)", sentence, flags))
