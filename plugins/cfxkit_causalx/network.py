"""The selector's network: equations 1 and 5 to 12 of the CausalX paper."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cfxkit import Context, Floats, Indices
from cfxkit.embedding import seeded
from cfxkit_causalx.options import CausalXOptions

_EMBEDDING_SPREAD = 0.1


def bucket_weights(counts: Indices | Floats, buckets: int, overlap: float) -> Tensor:
    """[n, buckets]: equations 5 and 6. The outer buckets reach past 0 and 1, and no weight is negative."""
    logs = np.log(np.maximum(counts, counts[counts > 0].min()))
    scaled = ((logs - logs.min()) / (np.ptp(logs) or 1))[:, None]
    edges = np.linspace(0, 1, buckets + 1)
    starts = edges[:-1] - overlap
    ends = edges[1:] + overlap
    return torch.tensor((np.minimum(scaled - starts, ends - scaled) / (ends - starts)).clip(0)).float()


class Side(NamedTuple):
    """What the last layers need of a user-item pair, or of a reason: each [batch, n, width]."""

    gmf: Tensor
    real: Tensor
    counter: Tensor


class Head(nn.Module):
    """An MLP on a pair joined with a reason. Each half is projected once, however many it is joined with."""

    def __init__(self, pair: int, reason: int, width: int) -> None:
        super().__init__()
        self.pair = nn.Linear(pair, width)
        self.reason = nn.Linear(reason, width)
        self.out = nn.Linear(width, 1)

    def forward(self, pairs: Tensor, reasons: Tensor) -> Tensor:
        return (pairs[:, :, None] + reasons[:, None]).relu_() @ self.out.weight[0] + self.out.bias


class Network(nn.Module):
    def __init__(self, options: CausalXOptions, context: Context) -> None:
        super().__init__()
        data = context.data
        pool = context.reasons
        width = options.embedding
        self.sees_reason = options.variant != "paper"
        self.item_buckets, self.reason_buckets = (
            nn.Buffer(bucket_weights(counts, options.buckets, options.overlap), persistent=False)
            for counts in (data.item_counts, pool.commonness)
        )
        with seeded(context.seed):
            # Each table holds the GMF and the MLP embedding side by side.
            self.users, self.items, self.reasons = (
                nn.Embedding.from_pretrained(_EMBEDDING_SPREAD * torch.randn(count, 2 * width), freeze=False)  # type: ignore[no-untyped-call]
                for count in (data.n_users, data.n_items, len(pool))
            )
            self.bucket_vectors = nn.Linear(options.buckets, width, bias=False)
            sizes = pairwise([2 * width, *options.hidden])
            self.matching = nn.Sequential(*(part for size in sizes for part in (nn.Linear(*size), nn.ReLU())))
            self.real_gmf = nn.Linear(2 * width, width)
            self.real_mlp = nn.Sequential(nn.Linear(options.hidden[-1] + width, width), nn.ReLU())
            self.real = Head(width, width, width // 2)
            self.counter = Head(width, width + options.buckets, width // 2)

    def pair_side(self, users: Tensor, items: Tensor) -> Side:
        user_gmf, user_mlp = self.users(users).chunk(2, -1)
        item_gmf, item_mlp = self.items(items).chunk(2, -1)
        popularity = self.bucket_vectors(self.item_buckets[items])
        matching = self.matching(torch.cat([user_mlp, item_mlp], -1))
        return Side(
            self.real_gmf(torch.cat([user_gmf * item_gmf, popularity], -1)),
            self.real.pair(self.real_mlp(torch.cat([matching, popularity], -1))),
            self.counter.pair(popularity),
        )

    def reason_side(self, reasons: Tensor) -> Side:
        gmf, mlp = self.reasons(reasons).chunk(2, -1)
        if not self.sees_reason:
            return Side(gmf, self.real.reason(mlp), gmf.new_zeros(len(reasons), 1, 1))
        seen = torch.cat([mlp.detach(), self.reason_buckets[reasons]], -1)
        return Side(gmf, self.real.reason(mlp), self.counter.reason(seen))

    def forward(self, pairs: Side, reasons: Side) -> tuple[Tensor, Tensor]:
        """[batch, pairs, reasons] logits of the real and of the counterfactual branch."""
        real = pairs.gmf @ reasons.gmf.mT + self.real(pairs.real, reasons.real)
        return real, self.counter(pairs.counter, reasons.counter).expand_as(real)
