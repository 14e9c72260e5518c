"""Explanations that are tested before they are given."""

from cfxkit import Components, hookimpl
from cfxkit_verified.aligned import Aligned
from cfxkit_verified.verified import Verified


@hookimpl
def cfxkit_counterfactual_generators() -> Components:
    return {"verified": Verified}


@hookimpl
def cfxkit_explanation_selectors() -> Components:
    return {"aligned": Aligned}
