"""The selectors of reasons. torch is imported only once there is work to do."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs
from attrs import frozen, validators

from cfxkit import Context, Indices, Slate, option, per_user

_WIDTH = (validators.ge(2), validators.le(1024))


def _beyond_the_paper(default: float, doc: str) -> Any:
    by_variant = attrs.Factory(
        lambda self: type(default)(self.variant != "paper" and default), takes_self=True
    )
    return option(
        by_variant, f"{doc} Default: {str(default).lower()}; off for the paper's variant.", validators.ge(0)
    )


@frozen(kw_only=True)
class RandomReasons:
    """Random reasons: a control."""

    count: int = option(10, "Reasons for each user.", validators.ge(1), validators.le(100))

    @per_user
    def choose(self, slate: Slate, context: Context) -> Indices:
        return context.rng(slate.user).choice(
            len(context.reasons), min(self.count, len(context.reasons)), False
        )


@frozen(kw_only=True)
class CausalX:
    """The reasons that best fit the user and any candidate, once popularity's direct effect is taken out."""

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

    batch_users: ClassVar[int] = 2048
    inference_options: ClassVar[tuple[str, ...]] = (
        "count",
        "beta",
        "grounded",
        "affinity_weight",
        "recommender_weight",
        "neighbour_weight",
        "content_weight",
        "repeat_penalty",
    )

    def fit(self, context: Context) -> Mapping[str, Any]:
        from cfxkit_causalx.training import fit_network

        return {name: weights.numpy() for name, weights in fit_network(self, context).state_dict().items()}

    def choose(self, slates: Sequence[Slate], context: Context) -> list[Indices]:
        from cfxkit_causalx.inference import choose_reasons

        return choose_reasons(self, slates, context)
