"""The prepared data that every component sees."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from attrs import field, frozen

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.packing import pack, unpack
from cfxkit.data.histories import Histories

_SPLITS = ("train", "validation", "test")
_TABLES = (*_SPLITS, "events")
_LONGEST_TITLE = 300
# Bounds text in scripts that put no spaces between words.
_LONGEST_WORD = 12


def id_text(value: Any) -> str:
    """An ID as a file would hold it: pandas makes 7 into 7.0 wherever a column has a gap."""
    return str(int(value) if isinstance(value, float | np.floating) and value.is_integer() else value).strip()


def _comparable(title: str) -> str:
    return " ".join(title.casefold().split())


def _nothing() -> Indices:
    return np.empty(0, np.int64)


@frozen(eq=False, slots=False)
class Dataset:
    """Users and items are dense indices from 0; `user_ids` and `item_ids` give the IDs as written."""

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    titles: Sequence[str]
    """By item; empty where unknown."""
    descriptions: Sequence[str]
    has_ratings: bool
    train: Histories
    validation: Histories
    test: Histories
    test_reviews: Sequence[str] = ()
    """By row of `test`, what its user wrote; nothing where the log has no reviews."""
    user_order: Indices = field(factory=_nothing)
    """By user, how many others the log names first. RecBole numbers them so."""
    item_order: Indices = field(factory=_nothing)
    train_order: Indices = field(factory=_nothing)
    """By row of `train`, its place in time among all users' rows."""
    dropped: Mapping[str, int] = field(factory=dict)
    """By cause, how many rows of the log were dropped or merged."""
    events: Histories | None = None
    """The training rows with their repeats, for a model that reads them. `train` has each pair once."""

    @property
    def is_plain(self) -> bool:
        """Whether a history is just distinct items, with neither weights nor repeats."""
        return self.events is None and self.train.weights is None

    def events_of(self, user: int) -> tuple[Indices, Floats]:
        """What the model sees of a user: each event's item and weight, oldest first."""
        events = self.events or self.train
        return events.of(user), events.weights_of(user)

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @cached_property
    def user_index(self) -> dict[str, int]:
        return {name: user for user, name in enumerate(self.user_ids)}

    @cached_property
    def item_index(self) -> dict[str, int]:
        return {name: item for item, name in enumerate(self.item_ids)}

    @cached_property
    def item_counts(self) -> Indices:
        return np.bincount(self.train.items, minlength=self.n_items)

    @cached_property
    def popularity(self) -> Floats:
        """By item, the share of users who have it in the training data."""
        return self.item_counts / self.n_users

    @cached_property
    def history_popularity(self) -> Floats:
        """By user, the mean popularity of the training history."""
        return self.train.mean(self.popularity)

    @cached_property
    def train_by_item(self) -> Histories:
        """The training rows with roles swapped: `of(item)` gives the item's users."""
        return Histories.group(self.train.items, self.train.users, self.train.ratings, self.n_items)

    @cached_property
    def fingerprint(self) -> str:
        """Of the content, and not of how the log happened to be written."""
        unordered = attrs.evolve(
            self, user_order=_nothing(), item_order=_nothing(), train_order=_nothing(), dropped={}
        )
        return hashlib.sha256(unordered.to_bytes()).hexdigest()

    def without_rows(self, rows: Indices) -> "Dataset":
        """Less these rows of `train`."""
        kept = np.ones(len(self.train.items), bool)
        kept[rows] = False
        order = self.train_order[kept] if len(self.train_order) else self.train_order
        events = self.events and self.events.where(
            kept[self.train.find(self.events.users, self.events.items)]
        )
        return attrs.evolve(self, train=self.train.where(kept), train_order=order, events=events)

    def with_user(self, name: str, items: Indices, ratings: Floats) -> "Dataset":
        """With one more user, last, who has only this training history."""
        order = self.train_order
        if len(order):
            order = np.append(order, order.max() + 1 + np.arange(len(items)))
        return attrs.evolve(
            self,
            user_ids=[*self.user_ids, name],
            train=self.train.with_user(items, ratings),
            train_order=order,
            validation=self.validation.with_user(items[:0], ratings[:0]),
            test=self.test.with_user(items[:0], ratings[:0]),
            events=self.events and self.events.with_user(items, ratings),
        )

    def label(self, item: int) -> str:
        """What to call an item in a sentence."""
        if item not in self._labels:
            title = self.titles[item]
            self._labels[item] = (
                f"“{title}”{self._distinction(item)}" if title else f"item {self.item_ids[item]}"
            )
        return self._labels[item]

    @cached_property
    def _labels(self) -> dict[int, str]:
        """Those that were asked for so far."""
        return {}

    def title(self, item: int) -> str:
        """What to call an item in a list; empty where it has no title."""
        return self.titles[item] + self._distinction(item)

    def _distinction(self, item: int) -> str:
        shared = _comparable(self.titles[item]) in self._shared_titles
        return f" (ID {self.item_ids[item]})" if shared else ""

    @cached_property
    def _shared_titles(self) -> set[str]:
        counts = Counter(map(_comparable, self.titles))
        return {title for title, count in counts.items() if title and count > 1}

    def describe(self, item: int, words: int) -> str:
        """An item on one line, for a prompt: its title and the start of its description. May be empty."""
        description = self.descriptions[item].split(maxsplit=words)[:words]
        parts = (" ".join(self.titles[item].split()), " ".join(description)[: words * _LONGEST_WORD])
        return ": ".join(filter(None, (parts[0][:_LONGEST_TITLE], parts[1])))

    def sizes(self) -> dict[str, int]:
        splits = {name: len(getattr(self, name).items) for name in _SPLITS}
        return {"users": self.n_users, "items": self.n_items, **splits}

    def to_bytes(self) -> bytes:
        """The data as a safetensors file."""
        fields = attrs.asdict(self, recurse=False)
        for table in _TABLES:
            histories = fields.pop(table)
            arrays = {} if histories is None else attrs.asdict(histories)
            fields |= {f"{table}.{name}": array for name, array in arrays.items() if array is not None}
        return pack(fields)

    @classmethod
    def load(cls, source: Path | bytes) -> "Dataset":
        fields = unpack(source)
        for table in _TABLES:
            arrays = [fields.pop(f"{table}.{name}", None) for name in attrs.fields_dict(Histories)]
            fields[table] = None if arrays[0] is None else Histories(*arrays)
        return cls(**fields)
