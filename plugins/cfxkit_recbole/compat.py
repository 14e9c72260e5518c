"""Everything that touches RecBole, with each workaround and its reason."""

from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch


def build_neumf(
    n_users: int, n_items: int, embedding: int, hidden: Sequence[int], seed: int
) -> torch.nn.Module:
    """RecBole's NeuMF. Its tables have one more row than there are users or items: row 0 is padding."""
    # The model's own module, because `recbole.quick_start` imports a ray that fails on NumPy 2.
    from recbole.model.general_recommender.neumf import NeuMF

    # RecBole's Config needs NumPy 1, reads sys.argv and calls eval on values. The model only indexes it.
    config: dict[str, Any] = defaultdict(
        lambda: None,
        USER_ID_FIELD="user",
        ITEM_ID_FIELD="item",
        LABEL_FIELD="label",
        NEG_PREFIX="neg_",
        mf_embedding_size=embedding,
        mlp_embedding_size=embedding,
        mlp_hidden_size=list(hidden),
        dropout_prob=0.0,
        mf_train=True,
        mlp_train=True,
    )
    # RecBole's Dataset silently corrupts its padding under pandas 3. The model asks it only for sizes.
    dataset = SimpleNamespace(num={"user": n_users + 1, "item": n_items + 1}.get)
    # RecBole draws the first weights from torch's global generator, which belongs to the user's program.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        module: torch.nn.Module = NeuMF(config, dataset)
    return module
