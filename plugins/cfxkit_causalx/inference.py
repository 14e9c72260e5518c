"""Debiased selection: equations 15 and 16 of the paper, batched over users, candidates and reasons."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from cfxkit import Context, Floats, Indices, Slate, by_length, pad, spans
from cfxkit.embedding import spread
from cfxkit_causalx.guidance import guidance
from cfxkit_causalx.network import Network, Side
from cfxkit_causalx.options import CausalXOptions
from cfxkit_causalx.profiles import item_profiles

# Small enough for the hidden layers to stay in the processor's cache.
_SCORES_AT_ONCE = 1 << 15
_REASONS_AT_ONCE = 512
# A reason that was never given for a candidate ranks below all that were, and only fills up a short list.
_UNGROUNDED = 1e3
_LEAST_AFFINITY = 1e-3


def choose_reasons(options: CausalXOptions, slates: Sequence[Slate], context: Context) -> list[Indices]:
    pool = context.reasons
    network = Network(options, context).requires_grad_(False)
    network.load_state_dict({name: torch.tensor(weights) for name, weights in context.fitted.items()})
    profiles = item_profiles(pool, context.data).typical
    fits = guidance(options, slates, context)
    commonest = np.argsort(-pool.commonness, kind="stable")[: options.count]
    everything = np.arange(len(pool))
    cases = []
    for slate, fit in zip(slates, fits, strict=True):
        affinity = profiles[slate.candidates]
        considered = np.union1d(affinity.indices, commonest) if options.grounded else everything
        cases.append(_Case(slate, fit, affinity, considered))
    selection = _Selection(
        options, network, network.reason_side(torch.from_numpy(everything)[None]), len(pool)
    )

    size = max(len(slate.candidates) for slate in slates)
    batches = list(by_length([len(case.reasons) for case in cases], max(1, _SCORES_AT_ONCE // size)))
    answers = spread(lambda batch: selection.choose([cases[at] for at in batch]), batches)
    chosen = dict(zip(chain(*batches), chain(*answers), strict=True))
    return [chosen[at] for at in range(len(slates))]


@frozen(eq=False)
class _Case:
    """One user's."""

    slate: Slate
    fit: Floats
    """[candidates]"""
    affinity: Any
    """Sparse [candidates, all reasons]"""
    reasons: Indices
    """Those that are considered."""


@frozen(eq=False)
class _Selection:
    """Scores are [users, candidates, reasons considered]."""

    options: CausalXOptions
    network: Network
    every_reason: Side
    n_reasons: int

    def choose(self, cases: Sequence[_Case]) -> list[Indices]:
        scores = self._debiased(cases)
        scores += torch.from_numpy(pad([case.fit for case in cases], -np.inf)).float()[:, :, None]
        if self.options.grounded or self.options.affinity_weight:
            self._add_affinity(scores, cases)
        if self.options.repeat_penalty:
            self._penalise_repeats(scores, cases)
        return [
            case.reasons[np.argsort(-best[: len(case.reasons)], kind="stable")[: self.options.count]]
            for case, best in zip(cases, scores.amax(1).numpy(), strict=True)
        ]

    def _debiased(self, cases: Sequence[_Case]) -> Tensor:
        reasons = torch.from_numpy(pad([case.reasons for case in cases]))
        items = torch.from_numpy(pad([case.slate.candidates for case in cases]))
        users = torch.tensor([case.slate.user for case in cases])[:, None].expand_as(items)
        pairs = self.network.pair_side(users, items)
        parts = []
        for span in spans(reasons.shape[1], _REASONS_AT_ONCE):
            block = reasons[:, span] if self.options.grounded else (None, span)
            side = Side(
                *(part[0][block] if part.shape[1] == self.n_reasons else part for part in self.every_reason)
            )
            real, counter = self.network(pairs, side)
            parts.append(real - self.options.beta * counter)
        return torch.cat(parts, 2)

    def _add_affinity(self, scores: Tensor, cases: Sequence[_Case]) -> None:
        for user_scores, case in zip(scores, cases, strict=True):
            affinity = torch.from_numpy(case.affinity.toarray()[:, case.reasons])
            extra = self.options.affinity_weight * affinity.clamp(min=_LEAST_AFFINITY).log()
            if self.options.grounded:
                extra[affinity == 0] -= _UNGROUNDED
            user_scores[: len(affinity), : len(case.reasons)] += extra

    def _penalise_repeats(self, scores: Tensor, cases: Sequence[_Case]) -> None:
        lengths = torch.tensor([len(case.reasons) for case in cases])
        padding = torch.arange(scores.shape[2]) >= lengths[:, None]
        scores.masked_fill_(padding[:, None], -torch.inf)
        top, places = scores.topk(min(self.options.count, self.n_reasons))
        penalties = self.options.repeat_penalty * torch.arange(top.shape[2])
        scores.fill_(-torch.inf).scatter_(2, places, top - penalties)
