"""Runs one reasons method: the candidate items, the source, the selector, then the ranker."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Indices, pad
from cfxkit.base.errors import InputError, in_stage
from cfxkit.base.hashing import derive_seed, fingerprint
from cfxkit.base.packing import pack, unpack
from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import Ranking, ReasonOutcome, Slate
from cfxkit.data.dataset import Dataset
from cfxkit.engine import guards
from cfxkit.engine.batches import ask_in_batches
from cfxkit.engine.clustering import gather
from cfxkit.engine.stages import StageChain, Stages
from cfxkit.models.capabilities import Model
from cfxkit.models.ranking import Rankings, score_items
from cfxkit.pipeline.component import Component, plain
from cfxkit.pipeline.spec import CandidateSettings, Pipeline, ReasonMethod

_FILE = "result.safetensors"


@frozen
class _Chosen:
    reasons: tuple[int, ...]
    error: None = None


def gather_reasons(name: str, source: Component[Any], context: Context, stages: Stages) -> ReasonPool:
    own = source.bind(context)
    return stages.files(
        "reasons",
        fingerprint(context.data.fingerprint, context.seed, source.fingerprint()),
        lambda: gather(guards.given(source, own), source.instance, own),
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
        with in_stage("train-selector", name), selector.blamed():
            return self.stages.files(
                "train-selector",
                fingerprint(
                    context.data.fingerprint,
                    context.seed,
                    context.reasons.fingerprint,
                    options,
                    context.device,
                ),
                partial(selector.instance.fit, selector.bind(context)),
                save=lambda fitted, folder: (folder / _FILE).write_bytes(pack(fitted)),
                load=lambda folder: unpack(folder / _FILE),
                method=name,
            )

    def _choose(
        self, fitted: Mapping[str, Any], selector: Component[Any], context: Context
    ) -> dict[int, _Chosen]:
        context, slates = attrs.evolve(context, fitted=fitted), list(self.slates.values())
        chosen = ask_in_batches(guards.choose, selector, context, tuple[int, ...], slates)
        return dict(zip(self.slates, map(_Chosen, chosen), strict=True))

    def _rank(
        self, reasons: Mapping[int, Sequence[str]], ranker: Component[Any], context: Context
    ) -> dict[int, Ranking]:
        columns = list(self.slates.values()), [reasons[user] for user in self.slates]
        return dict(
            zip(self.slates, ask_in_batches(guards.rank, ranker, context, Ranking, *columns), strict=True)
        )


def make_slates(
    settings: CandidateSettings, users: Sequence[int], model: Model, data: Dataset, seed: int
) -> Mapping[int, Slate]:
    eligible = np.array(settings.eligible(users, data))
    rngs = [np.random.default_rng(derive_seed(seed, "candidates", user)) for user in eligible.tolist()]
    if settings.from_test(data):
        pools = [
            _test_among_unseen(user, settings, data, rng) for user, rng in zip(eligible, rngs, strict=True)
        ]
    else:
        best = Rankings.of(model, data, settings.size, eligible)
        pools = [best.top(user, settings.size)[0] for user in eligible.tolist()]
    shuffled = {
        user: rng.permutation(items)
        for user, items, rng in zip(eligible.tolist(), pools, rngs, strict=True)
        if len(items)
    }
    if not shuffled:
        raise InputError("The recommender has nothing on these users: for each, its best scores are tied.")
    scores = score_items(model, np.array(list(shuffled)), pad(list(shuffled.values())), data.n_items)
    return {
        user: Slate(user, data.train.of(user), items, row[: len(items)])
        for (user, items), row in zip(shuffled.items(), scores, strict=True)
    }


def _test_among_unseen(
    user: int, settings: CandidateSettings, data: Dataset, rng: "np.random.Generator"
) -> Indices:
    positives = rng.permutation(data.test.of(user))[: settings.positives]
    known = np.concatenate([split.of(user) for split in (data.train, data.validation, data.test)])
    drawn = rng.choice(data.n_items, min(data.n_items, settings.size + len(known)), replace=False)
    return np.concatenate([positives, drawn[~np.isin(drawn, known)]])[: settings.size]
