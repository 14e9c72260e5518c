"""The stages that all methods of a run share: the data, the users, the model and its recommendations."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cfxkit.base.arrays import spans
from cfxkit.base.errors import InputError, in_stage, suggest
from cfxkit.base.hashing import PartialFingerprint
from cfxkit.base.jobs import Codec
from cfxkit.base.progress import Progress
from cfxkit.components.context import Context
from cfxkit.components.kinds import Costs
from cfxkit.components.records import EVERYONE
from cfxkit.data.dataset import Dataset
from cfxkit.data.source import DataSource, Log
from cfxkit.engine import guards
from cfxkit.engine.guards import GuardedModel
from cfxkit.engine.keys import data_inputs
from cfxkit.engine.stages import CachedStages, Result, Stages, Storage, in_file, key_of
from cfxkit.engine.targets import Target, TopItems
from cfxkit.engine.workers.sharing import share_model
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.spec import Pipeline, Users

# Deep enough for most generators, so that trying another does not score the catalogue again.
_LEAST_DEPTH = 5
_USERS_PER_JOB = 1024

_MOST_UNKNOWN_NAMED = 5


def start_context(pipeline: Pipeline, stages: CachedStages, progress: Progress) -> Context:
    data = load_data(pipeline, stages)
    return Context(
        data,
        pipeline.seed,
        progress,
        pipeline.rules.eligibility(data),
        retraining=pipeline.evaluate.retrain,
        slate_size=pipeline.candidates.size,
        jobs=stages.jobs,
        device_choice=pipeline.device,
    )


def load_data(pipeline: Pipeline, stages: Stages) -> Dataset:
    recommender = pipeline.recommender
    arranges = recommender.member("arranges")
    with in_stage("data"):
        takes = [recommender.member("takes_weights"), recommender.member("takes_repeats")]
        known_items = guards.known_items(recommender)

    def read() -> Dataset:
        from cfxkit.data.prepare import Reading, prepare_log

        source = pipeline.data.instance
        log = guards.read_log(pipeline.data)
        if arranges:
            log = _arranged(log, source, recommender)
        with pipeline.data.blamed():
            return prepare_log(log, source, Reading(takes[0], takes[1], known_items))

    # What a source without files reads is unknown, so a cached copy could be stale.
    source_key = pipeline.data if data_inputs(pipeline) else PartialFingerprint()
    depends_on = [source_key, recommender if arranges else None, takes, known_items]
    return stages.run("data", depends_on, read, in_file(Dataset.to_bytes, Dataset.load)).value


def _arranged(log: Log, source: DataSource, recommender: Component[Any]) -> Log:
    if source.min_rating is not None or source.k_core > 1 or source.split == "temporal":
        raise InputError(
            "The recommender brings its own filters and split. Remove data.min_rating, data.k_core and "
            'data.split, or set the last to "given".'
        )
    arranged: Log = guards.call(recommender, "arrange", log, source.split in ("given", "leave-last"))
    return arranged


def plan_costs(pipeline: Pipeline, data: Dataset) -> Costs | None:
    """Also lets components refuse the data before anything is trained."""
    with in_stage("plan"):
        for component in [*pipeline.method_components, *pipeline.evaluate.metrics]:
            guards.call(component, "validate", data)
        return guards.plan(pipeline.recommender, data)


def train(pipeline: Pipeline, key: str, context: Context, stages: Stages) -> Result[GuardedModel]:
    recommender = pipeline.recommender

    def fit() -> GuardedModel:
        for component in pipeline.model_readers:
            if component.llm:
                component.bind(context).llm.make_contact()
        return guards.fit_model(recommender, context)

    storage = Storage(GuardedModel.save, partial(guards.load_model, recommender, context.data))
    trained = stages.run("train", [key], fit, storage)
    if context.jobs.cluster:
        share_model(context.jobs.cluster, trained.value, recommender, context.data)
    return trained


def recommend(
    trained: Result[GuardedModel], pipeline: Pipeline, users: Sequence[int], context: Context, stages: Stages
) -> Result[list[Target]]:
    """The first items of each user's list, with as many after them as any method wants to see."""
    methods = pipeline.counterfactual_methods.values()
    top = pipeline.explain.top
    depth = max(_LEAST_DEPTH, *(step.depth for method in methods for step in method.components)) + top - 1

    def rank() -> TopItems:
        batches = [np.array(users[span]) for span in spans(len(users), _USERS_PER_JOB)]
        work = partial(TopItems.of, trained.value, context.eligibility, depth)
        kept_as = ("users", Codec(TopItems.to_bytes, TopItems.load))
        with context.progress.task("  users", len(users)) as advance:
            parts = context.jobs.run(work, batches, lambda batch, _: advance(len(batch)), kept_as=kept_as)
        return TopItems.joined(parts)

    depends_on = [trained, users, pipeline.rules]
    listed = stages.run("recommend", [*depends_on, depth], rank, in_file(TopItems.to_bytes, TopItems.load))
    # A deeper list gives the same queries, so adding a method that wants one leaves the others cached.
    return Result(listed.value.targets(top), key_of("targets", [*depends_on, top]))


def choose_users(settings: Users, context: Context) -> dict[int, str]:
    """Each user's cohort, in the order of the users' indices."""
    data = context.data
    if settings.ids is not None:
        index = data.user_index
        unknown = [name for name in settings.ids if name not in index]
        if unknown:
            named = ", ".join(map(repr, unknown[:_MOST_UNKNOWN_NAMED]))
            if len(unknown) > _MOST_UNKNOWN_NAMED:
                named += f" and {len(unknown) - _MOST_UNKNOWN_NAMED} more"
            raise InputError(
                f"users.ids: unknown user {named}: absent, or dropped by min_rating or k_core. "
                + suggest(unknown[0], data.user_ids)
            )
        return dict.fromkeys(sorted(index[name] for name in settings.ids), EVERYONE)

    free = data.train.lengths <= (settings.max_history or np.inf)
    chosen: dict[int, str] = {}
    for cohort in settings.cohorts:
        with in_stage("users"):
            members = guards.members(cohort, cohort.bind(context))
        members = members[free[members]][: settings.per_cohort]
        chosen |= dict.fromkeys(members.tolist(), cohort.label)
        free[members] = False
    if settings.others or not settings.cohorts:
        chosen |= dict.fromkeys(np.flatnonzero(free).tolist(), EVERYONE)
    if not chosen:
        cause = f"max_history = {settings.max_history}. Raise it" if settings.max_history else "users.cohorts"
        raise InputError(f"No users are left after {cause}.")
    return dict(sorted(chosen.items()))
