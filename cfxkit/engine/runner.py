"""The flow: data, recommender, users, each method, metrics, report."""

import secrets
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import attrs

from cfxkit.base.errors import in_stage
from cfxkit.base.hashing import fingerprint, is_partial
from cfxkit.base.progress import Progress
from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import Outcome, ReasonOutcome
from cfxkit.engine.agreement import across_methods, against_what_if
from cfxkit.engine.counterfactuals import MethodRunner, Started
from cfxkit.engine.keys import model_key, run_key, uncached_lines
from cfxkit.engine.metrics.accuracy import measure_accuracy
from cfxkit.engine.metrics.rankings import score_rankings
from cfxkit.engine.metrics.scoreboard import measure
from cfxkit.engine.metrics.sets import score_sets
from cfxkit.engine.model_identity import take_probe
from cfxkit.engine.planning import forecast, gather_demands, hold_to_limit
from cfxkit.engine.preparation import choose_users, plan_costs, recommend, start_context, train
from cfxkit.engine.publishing import Findings, publish
from cfxkit.engine.reasons import ReasonRunner, gather_reasons, make_slates
from cfxkit.engine.stages import Explained, Stages
from cfxkit.engine.verifying import judge
from cfxkit.engine.workers.sharing import Workers
from cfxkit.models.capabilities import Model
from cfxkit.pipeline.component import plain
from cfxkit.pipeline.spec import Pipeline, running_order
from cfxkit.results.folder import RunFolder
from cfxkit.results.records import Measurement, Run
from cfxkit.results.wording import dropped_lines


def execute(pipeline: Pipeline, out: Path | None, progress: Progress, workers: Workers) -> Run:
    stages = Stages(progress)
    context = start_context(pipeline, stages, progress)
    data = context.data
    cohorts = choose_users(pipeline.users, context)
    for line in dropped_lines(data.dropped):
        progress.say(line)
    plan_costs(pipeline, data)

    trained = model_key(pipeline, data)
    key = run_key(pipeline, trained, cohorts)
    for line in uncached_lines(pipeline, data):
        progress.say(line)
    # Two runs with one partial key may differ, so neither takes the other's folder unless it is told to.
    suffix = secrets.token_hex(4) if is_partial(key) else key[:8]
    folder = RunFolder(out or Path("runs", f"{pipeline.name}-{suffix}"), key[:32])
    if not is_partial(key) and (finished := folder.finished(progress)):
        progress.say(f"{folder.path} already holds this run.")
        return finished

    demands = gather_demands(pipeline, list(cohorts), context)
    for expected in forecast(demands):
        progress.say(f"LLM {expected}")
    hold_to_limit(demands)
    with workers.serving(stages.jobs, pipeline, data, progress):
        findings = _work(pipeline, trained, cohorts, context, stages)
    run = publish(findings, pipeline, context, stages, folder)
    context.llms.check_answered()
    return run


def _work(
    pipeline: Pipeline, trained: str, cohorts: Mapping[int, str], context: Context, stages: Stages
) -> Findings:
    # What needs no model comes first, so that a bad key or server stops the run before any training.
    early = MethodRunner(context, None, list(cohorts), stages)
    started = {name: early.start(name, method) for name, method in pipeline.counterfactual_methods.items()}
    pools = {
        name: gather_reasons(name, method.reasons, context, stages)
        for name, method in pipeline.reason_methods.items()
        if method.reasons
    }

    model = train(pipeline, trained, context, stages)
    with in_stage("train"):
        probe = take_probe(model, pipeline.recommender, context.data, list(cohorts))
    context = attrs.evolve(context, model=model)
    measure_model = partial(measure_accuracy, pipeline.recommender.name, model, context.data, pipeline.seed)
    accuracy = stages.value("accuracy", trained, measure_model, list[Measurement])

    explained = _explain(pipeline, model, trained, attrs.evolve(early, context=context), started)
    sets = {name: _verify(pipeline, name, explained[name], model, context, stages) for name in started}
    sets = across_methods(sets)
    rankings = _rank(pipeline, model, trained, list(cohorts), pools, context, stages)
    with stages.timed("metrics"):
        entries = score_sets(sets, pipeline, context) | score_rankings(rankings, pools, pipeline, context)
        board = measure(entries, cohorts, context.seed)
    return Findings(model, cohorts, sets, rankings, pools, accuracy, board, probe)


def _explain(
    pipeline: Pipeline, model: Model, trained: str, runner: MethodRunner, started: dict[str, Started]
) -> dict[str, Explained]:
    if not (methods := pipeline.counterfactual_methods):
        return {}
    depth = max(component.depth for method in methods.values() for component in method.components)
    rankings = recommend(model, trained, runner.users, depth, runner.context, runner.stages)
    runner = attrs.evolve(runner, rankings=rankings)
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

    def checked() -> dict[int, Outcome]:
        outcomes = explained.outcomes if how == "none" else judge(explained.outcomes, how, model, context)
        return against_what_if(outcomes, model, pipeline.recommender.instance.offers, context)

    if how == "none" and not any(one.chosen and one.chosen.holds for one in explained.outcomes.values()):
        return explained.outcomes
    key = fingerprint(explained.key, how, plain(context.retraining))
    return stages.value(
        "verify",
        key,
        checked,
        dict[int, Outcome],
        method=name,
    )
