"""Debiased selection: equations 15 and 16 of the paper, batched over users, candidates and reasons."""

from collections.abc import Sequence

import numpy as np
import torch

from cfxkit import Context, Indices, Slate, by_length, pad, spans
from cfxkit.embedding import spread
from cfxkit_causalx.guidance import guidance
from cfxkit_causalx.network import Network, Side
from cfxkit_causalx.profiles import item_profiles
from cfxkit_causalx.selectors import CausalX

# Small enough for the hidden layers to stay in the processor's cache.
_SCORES_AT_ONCE, _REASONS_AT_ONCE = 1 << 15, 512
# A reason that was never given for a candidate ranks below all that were, and only fills up a short list.
_UNGROUNDED = 1e3
_LEAST_AFFINITY = 1e-3


def choose_reasons(options: CausalX, slates: Sequence[Slate], context: Context) -> list[Indices]:
    network, pool = Network(options, context).requires_grad_(False), context.reasons
    network.load_state_dict({name: torch.tensor(weights) for name, weights in context.fitted.items()})
    profiles, fits = item_profiles(pool, context.data).typical, guidance(options, slates, context)
    affinities = [profiles[slate.candidates] for slate in slates]
    commonest, everything = np.argsort(-pool.commonness, kind="stable")[: options.count], np.arange(len(pool))
    considered = [
        np.union1d(own.indices, commonest) if options.grounded else everything for own in affinities
    ]
    every_reason = network.reason_side(torch.from_numpy(everything)[None])

    def best_scores(batch: Indices) -> torch.Tensor:
        """[users, reasons considered]"""
        reasons = torch.from_numpy(pad([considered[at] for at in batch]))
        items = torch.from_numpy(pad([slates[at].candidates for at in batch]))
        users = torch.tensor([slates[at].user for at in batch])[:, None].expand_as(items)
        pairs, parts = network.pair_side(users, items), []
        for span in spans(reasons.shape[1], _REASONS_AT_ONCE):
            block = reasons[:, span] if options.grounded else (None, span)
            side = Side(*(part[0][block] if part.shape[1] == len(pool) else part for part in every_reason))
            real, counter = network(pairs, side)
            parts.append(real - options.beta * counter)
        scores = torch.cat(parts, 2)
        scores += torch.from_numpy(pad([fits[at] for at in batch], -np.inf)).float()[:, :, None]
        for own, at in zip(scores, batch, strict=True):
            if options.grounded or options.affinity_weight:
                affinity = torch.from_numpy(affinities[at].toarray()[:, considered[at]])
                extra = options.affinity_weight * affinity.clamp(min=_LEAST_AFFINITY).log()
                own[: len(affinity), : len(considered[at])] += extra - _UNGROUNDED * options.grounded * (
                    affinity == 0
                )
        if options.repeat_penalty:
            padding = (
                torch.arange(reasons.shape[1]) >= torch.tensor([len(considered[at]) for at in batch])[:, None]
            )
            top, places = scores.masked_fill_(padding[:, None], -torch.inf).topk(
                min(options.count, len(pool))
            )
            scores.fill_(-torch.inf).scatter_(
                2, places, top - options.repeat_penalty * torch.arange(top.shape[2])
            )
        best: torch.Tensor = scores.amax(1)
        return best

    size = max(len(slate.candidates) for slate in slates)
    batches = list(by_length([len(reasons) for reasons in considered], max(1, _SCORES_AT_ONCE // size)))
    chosen = {}
    for batch, scores in zip(batches, spread(best_scores, batches), strict=True):
        for at, own in zip(batch.tolist(), scores.numpy(), strict=True):
            chosen[at] = considered[at][
                np.argsort(-own[: len(considered[at])], kind="stable")[: options.count]
            ]
    return [chosen[at] for at in range(len(slates))]
