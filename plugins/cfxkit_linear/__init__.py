"""Item-to-item models, whose what-if answers are exact and add up."""

from cfxkit import Components, hookimpl
from cfxkit_linear.recommenders import Ease, ItemKnn


@hookimpl
def cfxkit_recommenders() -> Components:
    return {"ease": Ease, "itemknn": ItemKnn}
