"""Popularity bias in explanations: metrics and cohorts, and the plain methods to compare against."""

from cfxkit import Components, hookimpl
from cfxkit_popularity.baselines import RandomFilter, RandomSet, Smallest, TopPopular
from cfxkit_popularity.cohorts import Blockbuster, Niche
from cfxkit_popularity.metrics import Epd, Gini, LongTail, Pds, Pjs


@hookimpl
def cfxkit_bias_metrics() -> Components:
    return {"pds": Pds, "epd": Epd, "pjs": Pjs, "gini": Gini, "long-tail": LongTail}


@hookimpl
def cfxkit_cohorts() -> Components:
    return {"niche": Niche, "blockbuster": Blockbuster}


@hookimpl
def cfxkit_history_filters() -> Components:
    return {"random": RandomFilter}


@hookimpl
def cfxkit_counterfactual_generators() -> Components:
    return {"top-popular": TopPopular, "random": RandomSet}


@hookimpl
def cfxkit_explanation_selectors() -> Components:
    return {"smallest": Smallest}
