"""The RecBole models that cfxkit runs, grouped by what can truly be asked of them.

The list is closed because some of the others load further files, unsafely, from paths in their settings.
"""

from typing import Literal

from cfxkit import Capability

Family = Literal["factors", "neumf", "pooled", "linear", "autoencoder", "sequence", "plain"]

_MEMBERS: dict[Family, str] = {
    "factors": "BPR LightGCN NGCF",
    "neumf": "NeuMF",
    "pooled": "SimpleX",
    "linear": "EASE",
    "autoencoder": "MultiVAE MultiDAE",
    "sequence": "SASRec GRU4Rec NARM STAMP CORE",
    "plain": "SpectralCF",
}
FAMILIES: dict[str, Family] = {name: family for family, names in _MEMBERS.items() for name in names.split()}
OFFERS: dict[Family, set[Capability]] = {
    "factors": {"influence", "refit", "retrain"},
    "neumf": {"influence", "refit", "retrain"},
    # It reads the history, but its user embedding remembers whatever is masked.
    "pooled": {"influence", "retrain"},
    "linear": {"what-if", "influence", "gradient", "retrain"},
    "autoencoder": {"what-if", "influence", "gradient", "retrain"},
    "sequence": {"what-if", "influence", "retrain"},
    "plain": {"retrain"},
}
