"""What the components that write about items to an LLM share."""

from collections.abc import Iterable

from attrs import frozen, validators

from cfxkit import AsksLLM, Dataset, InputError, option

NOTHING = "(none)"
TYPICAL_REASONS = ("Enjoys stories with a strong sense of adventure",) * 10
"""Stand in for a user's reasons where tokens are estimated."""


@frozen(kw_only=True, slots=False)
class AsksAboutItems(AsksLLM):
    description_words: int = option(20, "Each description is cut to this many words.", validators.ge(0))

    def validate(self, data: Dataset) -> None:
        if not any(data.describe(item, self.description_words) for item in range(data.n_items)):
            raise InputError(
                "An LLM can only reason about items that have titles or descriptions. Set data.items."
            )

    def line(self, item: int, data: Dataset) -> str:
        return data.describe(item, self.description_words) or f"item {data.item_ids[item]}"

    def listing(self, items: Iterable[int], data: Dataset) -> str:
        return "\n".join(f"- {self.line(item, data)}" for item in items) or NOTHING


def numbered(lines: Iterable[str]) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1)) or NOTHING
