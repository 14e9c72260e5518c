"""The ranker without an LLM."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from cfxkit import Context, Floats, Ranking, Slate

# A free text stands for the pool's reasons that are nearer to it than this cosine, the nearer the more.
_NEAR = 0.6
# Meaning only decides between candidates that the reasons themselves do not tell apart.
_MEANING_WEIGHT = 0.02


@frozen
class SimilarityRanker:
    """Ranks by how far the chosen reasons are those given for each candidate in training."""

    def rank(
        self, slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: Context
    ) -> list[Ranking]:
        return [
            ranking_from(slate, shares.sum(1), shares)
            for slate, shares in zip(slates, _contributions(slates, reasons, context), strict=True)
        ]


def _contributions(
    slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: Context
) -> list[Floats]:
    """By user, [candidates, reasons]: how far each reason speaks for each candidate, whoever asks."""
    from cfxkit_causalx.profiles import item_profiles, unit_rows

    pool, profiles = context.reasons, item_profiles(context.reasons, context.data)
    free = sorted({text for own in reasons for text in own if text not in pool.index})
    embedded = dict(zip(free, context.embed(free, pool.embedder), strict=True)) if free else {}
    centre = pool.vectors.mean(0)
    results: list[Floats] = []
    for slate, own in zip(slates, reasons, strict=True):
        given, meaning = profiles.distinctive[slate.candidates].toarray(), profiles.meaning(slate.candidates)
        shares = np.zeros((len(given), len(own)))
        for at, text in enumerate(own):
            if text in embedded:
                direction = unit_rows(embedded[text] - centre)
                shares[:, at] = given @ ((pool.vectors @ embedded[text] - _NEAR) / (1 - _NEAR)).clip(0)
            else:
                direction, shares[:, at] = profiles.centred[pool.index[text]], given[:, pool.index[text]]
            shares[:, at] += _MEANING_WEIGHT * meaning @ direction
        results.append(shares)
    return results


def ranking_from(slate: Slate, scores: Floats, shares: Floats) -> Ranking:
    """By `scores`, each item with the reason that has the largest of its `shares`, if any is above zero."""
    order = np.argsort(-scores, kind="stable")
    support = tuple(int(own.argmax()) if own.max(initial=0) > 0 else None for own in shares[order])
    return Ranking(tuple(slate.candidates[order].tolist()), support)
