"""RecBole's NeuMF, with a training loop and derivatives written for it."""

from cfxkit_recbole.neumf.recommender import NeuMF

__all__ = ["NeuMF"]
