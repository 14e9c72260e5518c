"""Capabilities for models that learn one vector per user and per item. Importing this imports torch."""

from cfxkit.embedding.model import EmbeddingModel
from cfxkit.embedding.scorer import Confidence, CrossEntropy, Objective, Pairwise, Scorer, SquaredError
from cfxkit.embedding.scorers import DotProduct
from cfxkit.embedding.seeding import seeded
from cfxkit.embedding.threads import spread, stop_if_cancelled

__all__ = [
    "Confidence",
    "CrossEntropy",
    "DotProduct",
    "EmbeddingModel",
    "Objective",
    "Pairwise",
    "Scorer",
    "SquaredError",
    "seeded",
    "spread",
    "stop_if_cancelled",
]
