"""The names and shapes of the parameters of RecBole's NeuMF."""

import itertools
from collections.abc import Sequence

SIDES = ("user", "item")
TOWERS = ("mf", "mlp")
OUTPUT = "predict_layer"


def table_name(side: str, tower: str) -> str:
    return f"{side}_{tower}_embedding.weight"


def layer_name(depth: int) -> str:
    """RecBole puts a dropout before, and an activation after, each linear layer."""
    return f"mlp_layers.mlp_layers.{3 * depth + 1}"


def expected_shapes(
    user_rows: int, item_rows: int, embedding: int, hidden: Sequence[int]
) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {
        table_name(side, tower): (rows, embedding)
        for side, rows in zip(SIDES, (user_rows, item_rows), strict=True)
        for tower in TOWERS
    }
    layers = {
        layer_name(depth): widths for depth, widths in enumerate(itertools.pairwise([2 * embedding, *hidden]))
    }
    for name, (inputs, outputs) in (layers | {OUTPUT: (embedding + hidden[-1], 1)}).items():
        shapes |= {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}
    return shapes
