"""The flow: data, recommender, users, each method, metrics, report."""

from functools import partial
from pathlib import Path

import attrs

from cfxkit import run_folder
from cfxkit.chain import Explained
from cfxkit.config.component import plain
from cfxkit.config.pipeline import Pipeline, running_order
from cfxkit.context import Context
from cfxkit.data.dataset import Dataset
from cfxkit.evaluation.accuracy import measure_accuracy
from cfxkit.evaluation.ranking_metrics import score_rankings
from cfxkit.evaluation.scoreboard import measure
from cfxkit.evaluation.set_metrics import score_sets
from cfxkit.fingerprints import fingerprint
from cfxkit.identity import data_inputs, make_manifest, model_key, run_key
from cfxkit.llm.forecast import forecast, gather_demands, hold_to_limit
from cfxkit.methods import MethodRunner, Started
from cfxkit.progress import Progress
from cfxkit.protocols import Costs, Model
from cfxkit.ranking import Rankings
from cfxkit.reasons.method import ReasonRunner, gather_reasons
from cfxkit.reasons.pool import ReasonPool
from cfxkit.reasons.records import ReasonOutcome
from cfxkit.reasons.slates import make_slates
from cfxkit.records import Outcome
from cfxkit.results import Explanation, Measurement, ReasonExplanation, Run
from cfxkit.stages import Stages
from cfxkit.users import choose_users
from cfxkit.verification.judge import judge
from cfxkit.wording import dropped_lines


def execute(pipeline: Pipeline, out: Path | None, progress: Progress) -> Run:
    stages = Stages(progress)
    context = start_context(pipeline, stages, progress)
    data, cohorts = context.data, choose_users(pipeline.users, context)
    for line in dropped_lines(data.dropped):
        progress.say(line)
    plan_costs(pipeline, data)

    trained = model_key(pipeline, data)
    key = run_key(pipeline, trained, cohorts)
    folder = run_folder.RunFolder(out or Path("runs", f"{pipeline.name}-{key[:8]}"), key[:32])
    if finished := folder.finished():
        progress.say(f"{folder.path} already holds this run.")
        return finished

    demands = gather_demands(pipeline, list(cohorts), context)
    for expected in forecast(demands):
        progress.say(f"LLM {expected}")
    hold_to_limit(demands)

    # What needs no model comes first, so that a bad key or server stops the run before any training.
    early = MethodRunner(context, None, list(cohorts), stages)
    started = {name: early.start(name, method) for name, method in pipeline.counterfactual_methods.items()}
    pools = {
        name: gather_reasons(name, method.reasons, context, stages)
        for name, method in pipeline.reason_methods.items()
        if method.reasons
    }
    model = train(pipeline, trained, context, stages)
    context = attrs.evolve(context, model=model)
    measure_model = partial(measure_accuracy, pipeline.recommender.name, model, data, pipeline.seed)
    accuracy = stages.value("accuracy", trained, measure_model, list[Measurement])
    explained = _explain(pipeline, model, trained, early, started)
    sets = {name: _verify(pipeline, name, explained[name], model, context, stages) for name in started}
    rankings = _rank(pipeline, model, trained, list(cohorts), pools, context, stages)
    with stages.timed("metrics"):
        entries = score_sets(sets, pipeline, context) | score_rankings(rankings, pools, pipeline, context)
        board = measure(entries, cohorts, context.seed)

    with folder.draft() as draft:
        with stages.timed("report"):
            from cfxkit.report.page import render_report

            cited = next(iter(pools.values()), None)
            explanations: list[Explanation | ReasonExplanation] = []
            for name in pipeline.methods:
                explanations += [
                    Explanation.of(own, name, cohorts[own.user], data, cited)
                    for own in sets.get(name, {}).values()
                ]
                explanations += [
                    ReasonExplanation.of(own, name, cohorts[own.user], data)
                    for own in rankings.get(name, {}).values()
                ]
            manifest = make_manifest(pipeline, context, len({row.user for row in explanations}), board, pools)
            run = Run(folder.path, explanations, accuracy + board.metrics, board.comparisons, manifest)
            (draft / run_folder.REPORT).write_text(render_report(run, data), encoding="utf-8")
        model.save(draft)
        for pool in pools.values():
            pool.save(draft / pool.file_name)
        (draft / run_folder.DATA).write_bytes(data.to_bytes())
        manifest["stages"] = plain(stages.log)
        run_folder.write_tables(run, draft)
    return run


def start_context(pipeline: Pipeline, stages: Stages, progress: Progress) -> Context:
    data, retraining = load_data(pipeline, stages), pipeline.evaluate.retrain
    return Context(data, pipeline.seed, progress, retraining=retraining, slate_size=pipeline.candidates.size)


def load_data(pipeline: Pipeline, stages: Stages) -> Dataset:
    recommender = pipeline.recommender
    arranges = getattr(recommender.instance, "arranges", False)

    def read() -> Dataset:
        from cfxkit.data.prepare import prepare

        with pipeline.data.blamed():
            return prepare(pipeline.data.instance, recommender.instance if arranges else None)

    if not data_inputs(pipeline):  # what the source reads is unknown, so a cached copy could be stale
        with stages.timed("data"):
            return read()
    return stages.files(
        "data",
        fingerprint(pipeline.data.fingerprint(), arranges and recommender.fingerprint()),
        read,
        save=lambda data, folder: (folder / run_folder.DATA).write_bytes(data.to_bytes()),
        load=lambda folder: Dataset.load(folder / run_folder.DATA),
    )


def plan_costs(pipeline: Pipeline, data: Dataset) -> Costs | None:
    """Also lets components refuse the data before anything is trained."""
    for component in [*pipeline.method_components, *pipeline.evaluate.metrics]:
        if hasattr(component.instance, "validate"):
            with component.blamed():
                component.instance.validate(data)
    recommender = pipeline.recommender
    with recommender.blamed():
        return recommender.instance.plan(data) if hasattr(recommender.instance, "plan") else None


def train(pipeline: Pipeline, key: str, context: Context, stages: Stages) -> Model:
    recommender = pipeline.recommender

    def fit() -> Model:
        for component in pipeline.model_readers:
            if component.llm:
                context.for_component(component).llm.make_contact()
        return recommender.instance.fit(context.for_component(recommender))

    with recommender.blamed():
        return stages.files(
            "train",
            key,
            fit,
            save=lambda model, folder: model.save(folder),
            load=lambda folder: recommender.instance.load(folder, context.data),
        )


def _explain(
    pipeline: Pipeline, model: Model, trained: str, early: MethodRunner, started: dict[str, Started]
) -> dict[str, Explained]:
    data, methods = early.context.data, pipeline.counterfactual_methods
    rankings = Rankings(model, data, max(component.depth for component in pipeline.method_components))
    runner = attrs.evolve(early, context=attrs.evolve(early.context, model=model), rankings=rankings)
    explained: dict[str, Explained] = {}
    for name in running_order(methods):
        explained[name] = runner.finish(name, methods[name], started[name], trained, explained)
    return explained


def _rank(
    pipeline: Pipeline,
    model: Model,
    trained: str,
    users: list[int],
    pools: dict[str, ReasonPool],
    context: Context,
    stages: Stages,
) -> dict[str, dict[int, ReasonOutcome]]:
    if not pipeline.reason_methods:
        return {}
    with stages.timed("candidates"):
        slates = make_slates(pipeline.candidates, users, model, context.data, context.seed)
    runner = ReasonRunner(pipeline, context, stages, slates, trained)
    return {
        name: runner.run(name, method, pools.get(name)) for name, method in pipeline.reason_methods.items()
    }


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
