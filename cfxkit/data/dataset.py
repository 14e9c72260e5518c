"""The prepared data that every component sees."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import attrs
import numpy as np
from attrs import frozen

from cfxkit.arrays import Floats, Indices
from cfxkit.data.histories import Histories
from cfxkit.data.packing import pack, unpack

_SPLITS = ("train", "validation", "test")
_LONGEST_TITLE = 300
# Bounds text in scripts that put no spaces between words.
_LONGEST_WORD = 12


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
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def label(self, item: int) -> str:
        """What to call an item in a sentence."""
        title = self.titles[item]
        return f"“{title}”" if title else f"item {self.item_ids[item]}"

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
        for split in _SPLITS:
            fields |= {f"{split}.{name}": array for name, array in attrs.asdict(fields.pop(split)).items()}
        return pack(fields)

    @classmethod
    def load(cls, path: Path) -> "Dataset":
        fields = unpack(path)
        for split in _SPLITS:
            fields[split] = Histories(
                *(fields.pop(f"{split}.{name}") for name in attrs.fields_dict(Histories))
            )
        return cls(**fields)
