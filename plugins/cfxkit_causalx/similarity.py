"""The ranker without an LLM."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from cfxkit import Context, Floats, Ranker, Ranking, Slate

# Below this cosine, a free text matches nothing. Nonsense reached 0.34 with 1,803 reasons for CDs.
_LEAST_MATCH = 0.5
# A free text stands for the pool's reasons that are nearer to it than this cosine, the nearer the more.
_NEAR = 0.6
# Meaning only decides between candidates that the reasons themselves do not tell apart.
_MEANING_WEIGHT = 0.02


@frozen
class SimilarityRanker(Ranker):
    """Ranks by how far the chosen reasons are those given for each candidate in training."""

    def rank(
        self, slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: Context
    ) -> list[Ranking]:
        rankings = []
        for slate, texts, shares in zip(
            slates, reasons, _contributions(slates, reasons, context), strict=True
        ):
            unmatched = unmatched_reasons(texts, context)
            shares[:, list(unmatched)] = 0
            if unmatched and len(unmatched) == len(texts):
                rankings.append(Ranking(unmatched=unmatched))
            else:
                rankings.append(ranking_from(slate, shares.sum(1), shares, unmatched))
        return rankings


def unmatched_reasons(
    reasons: Sequence[str], context: Context, titles: Sequence[str] = ()
) -> tuple[int, ...]:
    """The positions of the texts that resemble no reason of the pool, nor any of `titles`."""
    free = [at for at, text in enumerate(reasons) if text not in context.reasons.index]
    if not free:
        return ()
    pool = context.reasons
    vectors = context.embed([*(reasons[at] for at in free), *titles], pool.embedder)
    known = np.vstack([pool.vectors, vectors[len(free) :]])
    nearest = (vectors[: len(free)] @ known.T).max(1)
    return tuple(at for at, cosine in zip(free, nearest, strict=True) if cosine < _LEAST_MATCH)


def _contributions(
    slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: Context
) -> list[Floats]:
    """By user, [candidates, reasons]: how far each reason speaks for each candidate, whoever asks."""
    from cfxkit_causalx.profiles import item_profiles, unit_rows

    pool = context.reasons
    profiles = item_profiles(pool, context.data)
    free = sorted({text for texts in reasons for text in texts if text not in pool.index})
    embedded = dict(zip(free, context.embed(free, pool.embedder), strict=True)) if free else {}
    centre = pool.vectors.mean(0)
    results: list[Floats] = []
    for slate, texts in zip(slates, reasons, strict=True):
        given = profiles.distinctive[slate.candidates].toarray()
        meaning = profiles.meaning(slate.candidates)
        shares = np.zeros((len(given), len(texts)))
        for at, text in enumerate(texts):
            if text in embedded:
                direction = unit_rows(embedded[text] - centre)
                shares[:, at] = given @ ((pool.vectors @ embedded[text] - _NEAR) / (1 - _NEAR)).clip(0)
            else:
                direction = profiles.centred[pool.index[text]]
                shares[:, at] = given[:, pool.index[text]]
            shares[:, at] += _MEANING_WEIGHT * meaning @ direction
        results.append(shares)
    return results


def ranking_from(slate: Slate, scores: Floats, shares: Floats, unmatched: tuple[int, ...] = ()) -> Ranking:
    """By `scores`, each item with the matched reason that has its largest share, if any is above zero."""
    order = np.argsort(-scores, kind="stable")
    ordered = shares[order]
    ordered[:, list(unmatched)] = 0
    support = tuple(int(row.argmax()) if row.max(initial=0) > 0 else None for row in ordered)
    return Ranking(tuple(slate.candidates[order].tolist()), support, unmatched=unmatched)
