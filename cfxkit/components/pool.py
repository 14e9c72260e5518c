"""The candidate reasons, and which training interactions they were given for."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import attrs
import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.packing import pack, unpack

NOISE = -1


@frozen(eq=False, slots=False)
class ReasonPool:
    """A *mention* is one sentence given for one interaction. A *reason* is a cluster of sentences."""

    sentences: Sequence[str]
    embedder: str
    failures: int
    """Interactions for which the source failed."""
    rows: Indices
    """By mention, its row of `data.train`, in ascending order."""
    said: Indices
    """By mention, its sentence."""
    labels: Indices
    """By sentence, its reason, or -1 where it is in no cluster."""
    representatives: Indices
    """By reason, the sentence that stands for it."""
    vectors: Floats
    """[reasons, width]: the clusters' centres, of unit length."""

    def __len__(self) -> int:
        return len(self.representatives)

    @cached_property
    def texts(self) -> list[str]:
        """By reason."""
        return [self.sentences[sentence] for sentence in self.representatives]

    @cached_property
    def index(self) -> dict[str, int]:
        """By text, the reason that a sentence belongs to."""
        return {
            text: label
            for text, label in zip(self.sentences, self.labels.tolist(), strict=True)
            if label != NOISE
        }

    @cached_property
    def pairs(self) -> tuple[Indices, Indices]:
        """Each distinct training row and reason that go together, by row."""
        reasons = self.labels[self.said]
        rows, reasons = np.divmod(np.unique((self.rows * len(self) + reasons)[reasons != NOISE]), len(self))
        return rows, reasons

    @cached_property
    def commonness(self) -> Floats:
        """By reason, its share of the interactions that have any sentence."""
        return np.bincount(self.pairs[1], minlength=len(self)) / len(np.unique(self.rows))

    def given_for(self, row: int) -> list[str]:
        """The sentences of one training row, as the source gave them."""
        start, stop = self.rows.searchsorted([row, row + 1])
        return [self.sentences[sentence] for sentence in self.said[start:stop]]

    def sizes(self) -> dict[str, int]:
        return {
            "interactions": len(np.unique(self.rows)),
            "failures": self.failures,
            "mentions": len(self.said),
            "sentences": len(self.sentences),
            "reasons": len(self),
            "noise_mentions": int((self.labels[self.said] == NOISE).sum()),
        }

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()

    @property
    def file_name(self) -> str:
        """In a run's folder."""
        return f"reasons-{self.fingerprint[:12]}.safetensors"

    def save(self, path: Path) -> None:
        path.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        return pack(attrs.asdict(self, recurse=False))

    @classmethod
    def load(cls, path: Path) -> "ReasonPool":
        return cls(**unpack(path))
