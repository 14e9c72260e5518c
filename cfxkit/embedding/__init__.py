"""Capabilities for models that learn one vector per user and per item. Importing this imports torch."""

from cfxkit.base.threads import seeded, spread, stop_if_cancelled
from cfxkit.embedding.model import EmbeddingModel
from cfxkit.embedding.objectives import Confidence, CrossEntropy, Objective, Pairwise, SquaredError
from cfxkit.embedding.scorers import DotProduct, Scorer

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
