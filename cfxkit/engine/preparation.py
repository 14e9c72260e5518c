"""The stages that all methods of a run share: the data, the users, the model and its recommendations."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cfxkit.base.arrays import spans
from cfxkit.base.errors import InputError, in_stage, suggest
from cfxkit.base.hashing import fingerprint
from cfxkit.base.jobs import Codec
from cfxkit.base.progress import Progress
from cfxkit.components.context import Context
from cfxkit.components.protocols import Costs
from cfxkit.components.records import EVERYONE
from cfxkit.data.dataset import Dataset, id_text
from cfxkit.engine import guards
from cfxkit.engine.guards import guard
from cfxkit.engine.keys import data_inputs
from cfxkit.engine.stages import Stages
from cfxkit.engine.workers.sharing import share_model
from cfxkit.models.capabilities import Model
from cfxkit.models.ranking import Rankings
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.spec import Pipeline, Users
from cfxkit.results.folder import DATA

# Deep enough for most generators, so that trying another does not score the catalogue again.
_LEAST_DEPTH = 5
_USERS_PER_JOB = 1024
_RANKINGS = "rankings.safetensors"

_MOST_UNKNOWN_NAMED = 5


def start_context(pipeline: Pipeline, stages: Stages, progress: Progress) -> Context:
    return Context(
        load_data(pipeline, stages),
        pipeline.seed,
        progress,
        retraining=pipeline.evaluate.retrain,
        slate_size=pipeline.candidates.size,
        jobs=stages.jobs,
        device_choice=pipeline.device,
    )


def known_items(recommender: Component[Any]) -> list[str]:
    """The IDs that a recommender trained elsewhere can score, whether or not the log has them."""
    if not hasattr(recommender.instance, "known_items"):
        return []
    with recommender.blamed():
        return [id_text(item) for item in recommender.instance.known_items()]


def load_data(pipeline: Pipeline, stages: Stages) -> Dataset:
    recommender = pipeline.recommender
    arranges = getattr(recommender.instance, "arranges", False)
    with in_stage("data"):
        model_items = known_items(recommender)

    def read() -> Dataset:
        from cfxkit.data.prepare import prepare

        with pipeline.data.blamed():
            return prepare(pipeline.data.instance, recommender.instance if arranges else None, model_items)

    if not data_inputs(pipeline):  # what the source reads is unknown, so a cached copy could be stale
        with stages.timed("data"):
            return read()
    return stages.files(
        "data",
        fingerprint(pipeline.data.fingerprint(), arranges and recommender.fingerprint(), model_items),
        read,
        save=lambda data, folder: (folder / DATA).write_bytes(data.to_bytes()),
        load=lambda folder: Dataset.load(folder / DATA),
    )


def plan_costs(pipeline: Pipeline, data: Dataset) -> Costs | None:
    """Also lets components refuse the data before anything is trained."""
    recommender = pipeline.recommender
    with in_stage("plan"):
        for component in [*pipeline.method_components, *pipeline.evaluate.metrics]:
            if hasattr(component.instance, "validate"):
                with component.blamed():
                    component.instance.validate(data)
        with recommender.blamed():
            return recommender.instance.plan(data) if hasattr(recommender.instance, "plan") else None


def fit_model(recommender: Component[Any], context: Context) -> Any:
    with recommender.blamed():
        return guard(recommender.instance.fit(recommender.bind(context)), recommender, context.data)


def load_model(recommender: Component[Any], data: Dataset, folder: Path) -> Any:
    with recommender.blamed():
        return guard(recommender.instance.load(folder, data), recommender, data)


def train(pipeline: Pipeline, key: str, context: Context, stages: Stages) -> Model:
    def fit() -> Any:
        for component in pipeline.model_readers:
            if component.llm:
                component.bind(context).llm.make_contact()
        return fit_model(pipeline.recommender, context)

    load = partial(load_model, pipeline.recommender, context.data)
    model: Model = stages.files("train", key, fit, lambda model, folder: model.save(folder), load)
    if cluster := stages.jobs.cluster:
        share_model(cluster, model, pipeline.recommender, context.data)
    return model


def recommend(
    model: Model, key: str, users: Sequence[int], depth: int, context: Context, stages: Stages
) -> Rankings:
    depth = max(depth, _LEAST_DEPTH)

    def rank() -> Rankings:
        batches = [np.array(users[span]) for span in spans(len(users), _USERS_PER_JOB)]
        work = partial(Rankings.of, model, context.data, depth)
        kept_as = ("users", Codec(Rankings.to_bytes, Rankings.load))
        with context.progress.task("  users", len(users)) as advance:
            return Rankings.joined(
                stages.jobs.run(work, batches, lambda batch, _: advance(len(batch)), kept_as=kept_as)
            )

    return stages.files(
        "recommend",
        fingerprint(key, users, depth),
        rank,
        save=lambda rankings, folder: (folder / _RANKINGS).write_bytes(rankings.to_bytes()),
        load=lambda folder: Rankings.load(folder / _RANKINGS),
    )


def choose_users(settings: Users, context: Context) -> dict[int, str]:
    """Each user's cohort, in the order of the users' indices."""
    data = context.data
    if settings.ids is not None:
        index = data.user_index
        if unknown := [name for name in settings.ids if name not in index]:
            named = ", ".join(map(repr, unknown[:_MOST_UNKNOWN_NAMED]))
            more = (
                f" and {len(unknown) - _MOST_UNKNOWN_NAMED} more"
                if len(unknown) > _MOST_UNKNOWN_NAMED
                else ""
            )
            raise InputError(
                f"users.ids: unknown user {named}{more}: absent, or dropped by min_rating or k_core. "
                + suggest(unknown[0], data.user_ids)
            )
        return dict.fromkeys(sorted(index[name] for name in settings.ids), EVERYONE)

    free = data.train.lengths <= (settings.max_history or np.inf)
    chosen: dict[int, str] = {}
    for cohort in settings.cohorts:
        with in_stage("users"):
            members = guards.members(cohort, cohort.bind(context))
        members = members[free[members]][: settings.per_cohort]
        chosen |= dict.fromkeys(members.tolist(), cohort.name)
        free[members] = False
    if settings.others or not settings.cohorts:
        chosen |= dict.fromkeys(np.flatnonzero(free).tolist(), EVERYONE)
    if not chosen:
        cause = f"max_history = {settings.max_history}. Raise it" if settings.max_history else "users.cohorts"
        raise InputError(f"No users are left after {cause}.")
    return dict(sorted(chosen.items()))
