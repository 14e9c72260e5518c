"""Explainers from the literature, and the fidelity metrics by which it compares them."""

from cfxkit import Components, hookimpl
from cfxkit_explainers.fidelity import Deletion, Insertion, Negative, NewcomerRank, Newcomers, Positive
from cfxkit_explainers.lxr import Lxr
from cfxkit_explainers.simple import Cosine, LeaveOneOut
from cfxkit_explainers.surrogates import LimeRs, Shap


@hookimpl
def cfxkit_counterfactual_generators() -> Components:
    return {"leave-one-out": LeaveOneOut, "cosine": Cosine, "lime-rs": LimeRs, "shap": Shap, "lxr": Lxr}


@hookimpl
def cfxkit_quality_metrics() -> Components:
    return {
        "pn-s": Newcomers,
        "pn-r": NewcomerRank,
        "pos": Positive,
        "neg": Negative,
        "del": Deletion,
        "ins": Insertion,
    }
