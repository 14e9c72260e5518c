"""The filter without an LLM: a profile is the mean of the items' description embeddings."""

from collections.abc import Iterable, Sequence

import numpy as np
from attrs import frozen, validators

from cfxkit import (
    Context,
    Dataset,
    Drop,
    EmbedderName,
    Filtering,
    Floats,
    HistoryFilter,
    InputError,
    Query,
    embedder_option,
    option,
)

# Finer differences between shifts are rounding, which must not decide a tie.
_SHIFT_DIGITS = 6


@frozen(kw_only=True, slots=False)
class TextFilter(HistoryFilter):
    drop: int = option(1, "How many items to drop. One is always left.", validators.ge(0))
    embedder: EmbedderName = embedder_option()
    description_words: int = option(60, "Each description is cut to this many words.", validators.ge(0))
    depth = 0
    batch_users = 2048

    def validate(self, data: Dataset) -> None:
        if not any(self.line(item, data) for item in range(data.n_items)):
            raise InputError(
                "The llm-profile and embedding filters need titles or descriptions. Set data.items."
            )

    def line(self, item: int, data: Dataset) -> str:
        return data.describe(item, self.description_words)

    def lines(self, histories: Iterable[Iterable[int]], data: Dataset) -> dict[int, str]:
        """By item, for those that have any text. The others cannot be judged, so they are never dropped."""
        lines = {item: self.line(item, data) for item in set().union(*histories)}
        return {item: line for item, line in lines.items() if line}

    def vectors(self, lines: dict[int, str], context: Context) -> dict[int, Floats]:
        return dict(zip(lines, context.embed(list(lines.values()), self.embedder), strict=True))


@frozen(kw_only=True, slots=False)
class EmbeddingFilter(TextFilter):
    """Drops, one by one, the item whose absence most moves the history's mean description embedding."""

    def keep(self, queries: Sequence[Query], context: Context) -> list[Filtering]:
        histories = [query.history[query.removable].tolist() for query in queries]
        vectors = self.vectors(self.lines(histories, context.data), context)
        return [self._filter([item for item in history if item in vectors], vectors) for history in histories]

    def _filter(self, items: list[int], vectors: dict[int, Floats]) -> Filtering:
        drops = []
        for _ in range(min(self.drop, len(items) - 1)):
            shifts = leave_one_out_shifts(np.array([vectors[item] for item in items]))
            drops.append(Drop(items.pop(shifts.argmax()), float(shifts.max())))
        return Filtering(tuple(drops))


def leave_one_out_shifts(vectors: Floats) -> Floats:
    """For [items, width], how far leaving out each one moves their mean."""
    total = vectors.sum(0, dtype=float)
    return shifts_from(total, total - vectors)


def shifts_from(base: Floats, others: Floats) -> Floats:
    """The cosine distance of each row of `others` from `base`."""
    base = base.astype(float)
    others = others.astype(float)
    cosines = others @ base / (np.linalg.norm(others, axis=1) * np.linalg.norm(base)).clip(1e-12)
    shifts: Floats = (1 - cosines).clip(0).round(_SHIFT_DIGITS)
    return shifts
