"""Runs one reasons method: the candidate items, the source, the selector, then the ranker."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Indices, pad
from cfxkit.base.errors import InputError, in_stage
from cfxkit.base.hashing import derive_seed
from cfxkit.base.packing import pack, unpack
from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import Ranking, ReasonOutcome, Slate
from cfxkit.data.eligibility import Eligibility
from cfxkit.engine import guards
from cfxkit.engine.batches import ask_in_batches
from cfxkit.engine.clustering import gather
from cfxkit.engine.stages import Result, Stages, Storage, as_records, in_file
from cfxkit.engine.targets import TopItems
from cfxkit.models.model import Model
from cfxkit.models.ranking import count_chosen
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.spec import CandidateSettings, Pipeline, ReasonMethod


def gather_reasons(name: str, source: Component[Any], context: Context, stages: Stages) -> ReasonPool:
    bound = source.bind(context)

    def gather_all() -> ReasonPool:
        return gather(guards.given(source, bound), source.instance, bound)

    storage = in_file(ReasonPool.to_bytes, ReasonPool.load, worth_keeping=lambda pool: not pool.failures)
    return stages.run(
        "reasons", [context.data.fingerprint, context.seed, source], gather_all, storage, name
    ).value


@frozen(eq=False)
class ReasonRunner:
    """Each list here has an entry for each slate."""

    pipeline: Pipeline
    context: Context
    stages: Stages
    slates: Result[list[Slate]]

    def run(self, name: str, method: ReasonMethod, pool: ReasonPool | None) -> dict[int, ReasonOutcome]:
        context = attrs.evolve(self.context, reasons=pool)
        slates = self.slates.value
        reasons: Result[list[tuple[str, ...]]] = Result([()] * len(slates), self.slates.key)
        if pool and method.selector:
            reasons = self._choose(name, method.selector, context)
        rankings = self._rank("rank", name, method.ranker, reasons, context)
        controls: Sequence[Ranking | None] = [None] * len(slates)
        if pool and method.has_control(self.pipeline.evaluate):
            random = [
                _random_reasons(len(chosen), slate.user, context)
                for slate, chosen in zip(slates, reasons.value, strict=True)
            ]
            controls = self._rank("rank-control", name, method.ranker, Result(random, reasons.key), context)
        outcomes = {}
        for slate, chosen, ranking, control in zip(slates, reasons.value, rankings, controls, strict=True):
            positives = tuple(np.intersect1d(slate.candidates, context.data.test.of(slate.user)).tolist())
            outcomes[slate.user] = ReasonOutcome(slate, positives, chosen, ranking, control)
        return outcomes

    def _choose(self, name: str, selector: Component[Any], context: Context) -> Result[list[tuple[str, ...]]]:
        pool = context.reasons
        bound = attrs.evolve(selector.bind(context), fitted=self._fit(name, selector, context))

        def choose() -> list[tuple[str, ...]]:
            chosen = ask_in_batches(guards.choose, selector, bound, tuple[int, ...], self.slates.value)
            return [tuple(pool.texts[reason] for reason in reasons) for reasons in chosen]

        depends_on = [self.slates, pool.fingerprint, selector]
        return self.stages.run("select", depends_on, choose, as_records(tuple[str, ...]), name)

    def _fit(self, name: str, selector: Component[Any], context: Context) -> Mapping[str, Any]:
        if not selector.implements("fit"):
            return {}
        options = selector.fingerprint(without=selector.member("inference_options"))
        depends_on = [
            context.data.fingerprint,
            context.seed,
            context.reasons.fingerprint,
            options,
            context.device,
        ]
        fit = partial(guards.fit_selector, selector, selector.bind(context))
        storage: Storage[Mapping[str, Any]] = in_file(pack, unpack)
        with in_stage("train-selector", name), selector.blamed():
            return self.stages.run("train-selector", depends_on, fit, storage, name).value

    def _rank(
        self,
        title: str,
        name: str,
        ranker: Component[Any],
        reasons: Result[list[tuple[str, ...]]],
        context: Context,
    ) -> list[Ranking]:
        def rank() -> list[Ranking]:
            bound = ranker.bind(context)
            return ask_in_batches(guards.rank, ranker, bound, Ranking, self.slates.value, reasons.value)

        return self.stages.run(title, [reasons, ranker], rank, as_records(Ranking), name).value


def _random_reasons(count: int, user: int, context: Context) -> tuple[str, ...]:
    drawn = context.rng("control", user).choice(len(context.reasons), count, replace=False)
    return tuple(context.reasons.texts[reason] for reason in drawn)


def make_slates(
    settings: CandidateSettings, users: Sequence[int], model: Model, eligibility: Eligibility, seed: int
) -> Mapping[int, Slate]:
    data = eligibility.data
    eligible = np.array(settings.eligible(users, data))
    rngs = [np.random.default_rng(derive_seed(seed, "candidates", user)) for user in eligible.tolist()]
    if settings.from_test(data):
        pools = [
            _test_among_unseen(user, settings, eligibility, rng)
            for user, rng in zip(eligible, rngs, strict=True)
        ]
    else:
        best = TopItems.of(model, eligibility, settings.size, eligible)
        listed = zip(best.items, best.scores, strict=True)
        pools = [items[: count_chosen(scores[scores > -np.inf], settings.size)] for items, scores in listed]
    shuffled = {
        user: rng.permutation(items)
        for user, items, rng in zip(eligible.tolist(), pools, rngs, strict=True)
        if len(items)
    }
    if not shuffled:
        raise InputError("The recommender has nothing on these users: for each, its best scores are tied.")
    scores = model.score_items(np.array(list(shuffled)), pad(list(shuffled.values())))
    return {
        user: Slate(user, data.train.of(user), items, row[: len(items)])
        for (user, items), row in zip(shuffled.items(), scores, strict=True)
    }


def _test_among_unseen(
    user: int, settings: CandidateSettings, eligibility: Eligibility, rng: "np.random.Generator"
) -> Indices:
    data = eligibility.data
    held_out = data.test.of(user)
    positives = rng.permutation(held_out[~np.isin(held_out, eligibility.never_recommended)])[
        : settings.positives
    ]
    known = np.concatenate([eligibility.barred(user), data.validation.of(user), held_out])
    drawn = rng.choice(data.n_items, min(data.n_items, settings.size + len(known)), replace=False)
    return np.concatenate([positives, drawn[~np.isin(drawn, known)]])[: settings.size]
