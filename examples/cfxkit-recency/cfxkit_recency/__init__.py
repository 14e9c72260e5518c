"""Explanations from what a user did lately."""

import cfxkit
from cfxkit_recency.explaining import Age, RecentFirst
from cfxkit_recency.recommending import Fading


@cfxkit.hookimpl
def cfxkit_recommenders():
    return {"fading": Fading}


@cfxkit.hookimpl
def cfxkit_counterfactual_generators():
    return {"recent-first": RecentFirst}


@cfxkit.hookimpl
def cfxkit_quality_metrics():
    return {"age": Age}
