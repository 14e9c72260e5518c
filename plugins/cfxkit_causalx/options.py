"""The options of the `causalx` selector."""

from typing import Any, Literal

import attrs
from attrs import frozen, validators

from cfxkit import option

_WIDTH = (validators.ge(2), validators.le(1024))


def _beyond_the_paper(default: float, doc: str) -> Any:
    off = type(default)(0)
    by_variant = attrs.Factory(lambda self: off if self.variant == "paper" else default, takes_self=True)
    described = f"{doc} Default: {str(default).lower()}; off for the paper's variant."
    return option(by_variant, described, validators.ge(0))


@frozen(kw_only=True)
class CausalXOptions:
    variant: Literal["corrected", "paper"] = option(
        "corrected", "As printed, the popularity branch does not see the reason, and only the network scores."
    )
    count: int = option(10, "Reasons for each user.", validators.ge(1), validators.le(100))
    beta: float = option(3, "How much of the popularity branch is subtracted.", validators.ge(0))
    grounded: bool = _beyond_the_paper(True, "Pair a candidate only with reasons given for it in training.")
    affinity_weight: float = _beyond_the_paper(1.0, "For how typical of the candidate a reason is.")
    recommender_weight: float = _beyond_the_paper(2.0, "For the recommender's score of the candidate.")
    neighbour_weight: float = _beyond_the_paper(2.0, "For how often users with a like history have it.")
    content_weight: float = _beyond_the_paper(1.0, "For how like the history's reasons its own are.")
    repeat_penalty: float = _beyond_the_paper(0.5, "Off each further reason for the same candidate.")
    embedding: int = option(64, "Width of the embeddings.", *_WIDTH)
    hidden: tuple[int, ...] = option(
        (128, 64),
        "Widths of the matching MLP's layers.",
        validators.min_len(1),
        validators.max_len(16),
        validators.deep_iterable(validators.and_(*_WIDTH)),
    )
    buckets: int = option(10, "Popularity buckets.", validators.ge(1), validators.le(1000))
    overlap: float = option(0.15, "How far a bucket reaches past each edge.", validators.gt(0))
    alpha: float = option(0.01, "The weight of the popularity branch's loss.", validators.gt(0))
    negatives: int = option(
        10, "Corrupted reasons, items and users, each.", validators.ge(1), validators.le(100)
    )
    learning_rate: float = option(0.01, "AdamW's step size.", validators.gt(0))
    steps: int | None = option(
        None, "Batches of 256 interactions. Default: 3 epochs, and 400 at least.", validators.ge(1)
    )
