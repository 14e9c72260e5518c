"""Capabilities for models that learn one vector per user and per item. Importing this imports torch."""

from cfxkit.embedding.model import EmbeddingModel
from cfxkit.embedding.scorer import CrossEntropy, Objective, Scorer, SquaredError
from cfxkit.embedding.threads import spread, stop_if_cancelled

__all__ = [
    "CrossEntropy",
    "EmbeddingModel",
    "Objective",
    "Scorer",
    "SquaredError",
    "spread",
    "stop_if_cancelled",
]
