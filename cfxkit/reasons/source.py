"""What a reason source is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from attrs import frozen, validators

from cfxkit.config.options import EmbedderName, option
from cfxkit.sentences import embedder_option

if TYPE_CHECKING:
    from cfxkit.context import Context


@frozen
class Given:
    """The reasons for one interaction."""

    user: int
    item: int
    sentences: Sequence[str] = ()
    error: str | None = None
    """Why they could not be had this time."""


@frozen(kw_only=True, slots=False)
class ReasonSource(ABC):
    """Gives reasons. Core keeps those of training interactions, and clusters them by these shared options."""

    embedder: EmbedderName = embedder_option()
    dimensions: int = option(20, "Embeddings are reduced to this many before clustering.", validators.ge(1))
    smallest_cluster: int = option(
        3, "Mentions that it takes to form a reason.", validators.ge(2), validators.le(100)
    )

    @abstractmethod
    def read(self, context: "Context") -> Iterable[Given]: ...
