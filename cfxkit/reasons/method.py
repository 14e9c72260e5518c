"""Runs one reasons method: the source, the selector, then the ranker."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
from attrs import frozen

from cfxkit.chain import StageChain, in_batches
from cfxkit.config.component import Component, plain
from cfxkit.config.pipeline import Pipeline, ReasonMethod
from cfxkit.context import Context
from cfxkit.data.packing import pack, unpack
from cfxkit.fingerprints import fingerprint
from cfxkit.reasons.clustering import gather
from cfxkit.reasons.pool import ReasonPool
from cfxkit.reasons.records import Ranking, ReasonOutcome, Slate
from cfxkit.stages import Stages

_FILE = "result.safetensors"


@frozen
class _Chosen:
    reasons: tuple[int, ...]
    error: None = None


def gather_reasons(name: str, source: Component[Any], context: Context, stages: Stages) -> ReasonPool:
    with source.blamed():
        return stages.files(
            "reasons",
            fingerprint(context.data.fingerprint, context.seed, source.fingerprint()),
            partial(gather, source.instance, context.for_component(source)),
            save=lambda pool, folder: pool.save(folder / _FILE),
            load=lambda folder: ReasonPool.load(folder / _FILE),
            method=name,
            worth_keeping=lambda pool: not pool.failures,
        )


@frozen(eq=False)
class ReasonRunner:
    pipeline: Pipeline
    context: Context
    stages: Stages
    slates: Mapping[int, Slate]
    model_key: str

    def run(self, name: str, method: ReasonMethod, pool: ReasonPool | None) -> dict[int, ReasonOutcome]:
        context = attrs.evolve(self.context, reasons=pool)
        key = fingerprint(
            self.model_key, plain(self.pipeline.candidates), list(self.slates), pool and pool.fingerprint
        )
        chain = StageChain(name, key, context, self.stages, {})
        reasons: dict[int, tuple[str, ...]] = dict.fromkeys(self.slates, ())
        if pool and method.selector:
            fitted = self._fit(name, method.selector, context)
            chosen = chain.run("select", method.selector, partial(self._choose, fitted), _Chosen)
            reasons = {
                user: tuple(pool.texts[reason] for reason in own.reasons) for user, own in chosen.items()
            }
        rankings = chain.run("rank", method.ranker, partial(self._rank, reasons), Ranking)
        controls: Mapping[int, Ranking] = {}
        if pool and method.has_control(self.pipeline.evaluate):
            draws = {
                user: context.rng("control", user).choice(len(pool), len(own), replace=False)
                for user, own in reasons.items()
            }
            random = {user: tuple(pool.texts[reason] for reason in own) for user, own in draws.items()}
            controls = chain.run("rank-control", method.ranker, partial(self._rank, random), Ranking)
        test = context.data.test
        return {
            user: ReasonOutcome(
                slate,
                tuple(np.intersect1d(slate.candidates, test.of(user)).tolist()),
                reasons[user],
                rankings[user],
                controls.get(user),
            )
            for user, slate in self.slates.items()
        }

    def _fit(self, name: str, selector: Component[Any], context: Context) -> Mapping[str, Any]:
        if not hasattr(selector.instance, "fit"):
            return {}
        options = selector.fingerprint(without=getattr(selector.instance, "inference_options", ()))
        with selector.blamed():
            return self.stages.files(
                "train-selector",
                fingerprint(context.data.fingerprint, context.seed, context.reasons.fingerprint, options),
                partial(selector.instance.fit, context.for_component(selector)),
                save=lambda fitted, folder: (folder / _FILE).write_bytes(pack(fitted)),
                load=lambda folder: unpack(folder / _FILE),
                method=name,
            )

    def _choose(
        self, fitted: Mapping[str, Any], selector: Component[Any], context: Context
    ) -> dict[int, _Chosen]:
        context, slates = attrs.evolve(context, fitted=fitted), list(self.slates.values())
        answers = in_batches(
            selector, len(slates), lambda span: selector.instance.choose(slates[span], context), context
        )
        with selector.blamed():
            chosen = [tuple(map(int, answer)) for answer in answers]
            if any(
                len(set(own)) < len(own) or not all(0 <= at < len(context.reasons) for at in own)
                for own in chosen
            ):
                raise ValueError("it must choose distinct reasons of the pool")
        return dict(zip(self.slates, map(_Chosen, chosen), strict=True))

    def _rank(
        self, reasons: Mapping[int, Sequence[str]], ranker: Component[Any], context: Context
    ) -> dict[int, Ranking]:
        rankings = rank(ranker, list(self.slates.values()), [reasons[user] for user in self.slates], context)
        return dict(zip(self.slates, rankings, strict=True))


def rank(
    ranker: Component[Any], slates: Sequence[Slate], reasons: Sequence[Sequence[str]], context: Context
) -> list[Ranking]:
    blind = [attrs.evolve(slate, scores=np.zeros(len(slate.candidates))) for slate in slates]
    answers = in_batches(
        ranker, len(blind), lambda span: ranker.instance.rank(blind[span], reasons[span], context), context
    )
    with ranker.blamed():
        return list(map(_checked, answers, slates, reasons))


def _checked(ranking: Ranking, slate: Slate, reasons: Sequence[str]) -> Ranking:
    items = tuple(map(int, ranking.items))
    if items and sorted(items) != sorted(slate.candidates.tolist()):
        raise ValueError("a ranking must hold each candidate once")
    support = tuple(None if at is None else int(at) for at in ranking.support[: len(items)])
    if not all(at is None or 0 <= at < len(reasons) for at in support):
        raise ValueError("an item's support must be the position of one of the user's reasons")
    return Ranking(items, support, ranking.error)
