"""Counterfactuals from influence estimates: ACCENT, and the two baselines of its paper."""

from cfxkit import Components, hookimpl
from cfxkit_accent.generators import Accent, Fia, PureFia


@hookimpl
def cfxkit_counterfactual_generators() -> Components:
    return {"accent": Accent, "fia": Fia, "pure-fia": PureFia}
