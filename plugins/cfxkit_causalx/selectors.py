"""The selectors of reasons. torch is imported only once there is work to do."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import frozen, validators

from cfxkit import Context, Indices, ReasonSelector, Slate, option, per_user
from cfxkit_causalx.options import CausalXOptions


@frozen(kw_only=True)
class RandomReasons(ReasonSelector):
    """Random reasons: a control."""

    count: int = option(10, "Reasons for each user.", validators.ge(1), validators.le(100))

    @per_user
    def choose(self, slate: Slate, context: Context) -> Indices:
        available = len(context.reasons)
        return context.rng(slate.user).choice(available, min(self.count, available), replace=False)


@frozen(kw_only=True)
class CausalX(CausalXOptions, ReasonSelector):
    """The reasons that best fit the user and any candidate, once popularity's direct effect is taken out."""

    batch_users = 2048
    inference_options = (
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
