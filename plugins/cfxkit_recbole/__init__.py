"""RecBole's NeuMF, its other models by name, and its checkpoints."""

from cfxkit import Components, hookimpl
from cfxkit_recbole.neumf import NeuMF
from cfxkit_recbole.zoo.recommender import RecBole


@hookimpl
def cfxkit_recommenders() -> Components:
    return {"neumf": NeuMF, "recbole": RecBole}
