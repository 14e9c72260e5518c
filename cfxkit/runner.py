"""The flow: data, recommender, users, each method, metrics, report."""

import importlib.metadata
import platform
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from cfxkit import run_folder
from cfxkit.config.component import plain
from cfxkit.config.options import is_frame
from cfxkit.config.pipeline import MODEL_PREFIX, Pipeline, running_order
from cfxkit.context import Context
from cfxkit.data.dataset import Dataset
from cfxkit.evaluation.accuracy import SampledRanking
from cfxkit.evaluation.metrics import Scoreboard, measure
from cfxkit.evaluation.resampling import Resampler
from cfxkit.fingerprints import code_fingerprint, content_hash, fingerprint
from cfxkit.methods import Explained, MethodRunner
from cfxkit.progress import Progress
from cfxkit.protocols import Costs, Model
from cfxkit.ranking import Rankings, score_items
from cfxkit.records import Outcome
from cfxkit.results import Explanation, Measurement, Run
from cfxkit.seeds import derive_seed
from cfxkit.stages import Stages
from cfxkit.users import choose_users
from cfxkit.verification.judge import judge

_LIBRARIES = ("cfxkit", "torch", "recbole", "numpy", "pandas")


def execute(pipeline: Pipeline, out: Path | None, progress: Progress) -> Run:
    stages = Stages(progress)
    context = Context(
        load_data(pipeline, stages), pipeline.seed, progress, retraining=pipeline.evaluate.retrain
    )
    data, cohorts = context.data, choose_users(pipeline.users, context)
    plan_costs(pipeline, data)

    model_key = _model_key(pipeline, data)
    run_key = _run_key(pipeline, model_key, cohorts)
    folder = run_folder.RunFolder(out or Path("runs", f"{pipeline.name}-{run_key[:8]}"), run_key[:32])
    if finished := folder.finished():
        progress.say(f"{folder.path} already holds this run.")
        return finished

    model = train(pipeline, context, stages)
    accuracy = stages.value(
        "accuracy", model_key, partial(_accuracy, pipeline, model, data), list[Measurement]
    )
    explained = _explain(
        pipeline, attrs.evolve(context, model=model), model, list(cohorts), stages, model_key
    )
    outcomes = {
        name: _verify(pipeline, name, explained[name], model, context, stages) for name in pipeline.methods
    }
    with stages.timed("metrics"):
        board = measure(outcomes, cohorts, pipeline.evaluate, context)

    with folder.draft() as draft:
        with stages.timed("report"):
            from cfxkit.report.page import render_report

            explanations = [
                Explanation.of(outcome, name, cohorts[user], data)
                for name, results in outcomes.items()
                for user, outcome in results.items()
            ]
            manifest = _manifest(pipeline, data, len(cohorts), board)
            run = Run(folder.path, explanations, accuracy + board.metrics, board.comparisons, manifest)
            (draft / run_folder.REPORT).write_text(render_report(run, data), encoding="utf-8")
        model.save(draft)
        (draft / run_folder.DATA).write_bytes(data.to_bytes())
        manifest["stages"] = plain(stages.log)
        run_folder.write_tables(run, draft)
    return run


def load_data(pipeline: Pipeline, stages: Stages) -> Dataset:
    def read() -> Dataset:
        from cfxkit.data.prepare import prepare

        with pipeline.data.blamed():
            return prepare(pipeline.data.instance)

    if not _inputs(pipeline):  # what the source reads is unknown, so a cached copy could be stale
        with stages.timed("data"):
            return read()
    return stages.files(
        "data",
        pipeline.data.fingerprint(),
        read,
        save=lambda data, folder: (folder / run_folder.DATA).write_bytes(data.to_bytes()),
        load=lambda folder: Dataset.load(folder / run_folder.DATA),
    )


def plan_costs(pipeline: Pipeline, data: Dataset) -> Costs | None:
    """Also lets components refuse the data before anything is trained."""
    for component in pipeline.method_components:
        if hasattr(component.instance, "validate"):
            with component.blamed():
                component.instance.validate(data)
    recommender = pipeline.recommender
    with recommender.blamed():
        return recommender.instance.plan(data) if hasattr(recommender.instance, "plan") else None


def train(pipeline: Pipeline, context: Context, stages: Stages) -> Model:
    recommender = pipeline.recommender
    own = context.for_component("recommender", recommender.name, recommender.instance)
    with recommender.blamed():
        return stages.files(
            "train",
            _model_key(pipeline, context.data),
            partial(recommender.instance.fit, own),
            save=lambda model, folder: model.save(folder),
            load=lambda folder: recommender.instance.load(folder, context.data),
        )


def _accuracy(pipeline: Pipeline, model: Model, data: Dataset) -> list[Measurement]:
    seed = derive_seed(pipeline.seed, "accuracy")
    task, resampler = (
        SampledRanking(data.test, [data.train, data.validation], data.n_items, seed),
        Resampler(seed),
    )
    scorers: dict[str, Any] = {
        pipeline.recommender.name: partial(score_items, model, n_items=data.n_items),
        "popularity": lambda users, items: data.popularity[items],
    }
    return [
        Measurement(MODEL_PREFIX + name, "all", metric, *resampler.interval(values[:, None]), len(values))
        for name, scorer in scorers.items()
        for metric, values in task.measure(scorer).items()
        if len(values)
    ]


def _explain(
    pipeline: Pipeline, context: Context, model: Model, users: list[int], stages: Stages, model_key: str
) -> dict[str, Explained]:
    depth = max(component.depth for component in pipeline.method_components)
    runner = MethodRunner(
        context, Rankings(model, context.data, depth), users, stages, fingerprint(model_key, users)
    )
    explained: dict[str, Explained] = {}
    for name in running_order(pipeline.methods):
        explained[name] = runner.run(name, pipeline.methods[name], explained)
    return explained


def _verify(
    pipeline: Pipeline, name: str, explained: Explained, model: Model, context: Context, stages: Stages
) -> dict[int, Outcome]:
    how = pipeline.evaluate.verify
    if how == "none":
        return explained.outcomes
    key = fingerprint(explained.key, how, plain(context.retraining))
    return stages.value(
        "verify",
        key,
        partial(judge, explained.outcomes, how, model, context),
        dict[int, Outcome],
        method=name,
    )


def _model_key(pipeline: Pipeline, data: Dataset) -> str:
    return fingerprint(data.fingerprint, pipeline.seed, pipeline.recommender.fingerprint())


def _run_key(pipeline: Pipeline, model_key: str, cohorts: dict[int, str]) -> str:
    methods = [
        [name, [part.fingerprint() for part in method.components]]
        for name, method in pipeline.methods.items()
    ]
    metrics = [metric.fingerprint() for metric in pipeline.evaluate.metrics]
    settings = plain(attrs.evolve(pipeline.evaluate, metrics=()))
    return fingerprint(
        model_key, list(cohorts.items()), methods, metrics, settings, code_fingerprint(__name__)
    )


def _inputs(pipeline: Pipeline) -> dict[str, Any]:
    """The data source's options that are files or DataFrames."""
    return {
        name: value
        for name, value in pipeline.data.options.items()
        if isinstance(value, Path) or is_frame(value)
    }


def _manifest(pipeline: Pipeline, data: Dataset, users: int, board: Scoreboard) -> dict[str, Any]:
    config = plain(pipeline)
    return {
        "format": run_folder.FORMAT,
        "name": config.pop("name"),
        "config": config,
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "data": {**data.sizes(), "explained_users": users},
        "data_hashes": {"prepared": data.fingerprint}
        | {name: content_hash(value) for name, value in _inputs(pipeline).items()},
        "llm_calls": 0,
        "caveats": plain(board.caveats),
    }
