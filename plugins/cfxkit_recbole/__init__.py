"""RecBole's NeuMF."""

from cfxkit import Components, hookimpl
from cfxkit_recbole.neumf import NeuMF


@hookimpl
def cfxkit_recommenders() -> Components:
    return {"neumf": NeuMF}
