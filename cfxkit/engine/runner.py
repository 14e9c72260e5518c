"""The flow: data, recommender, users, each method, metrics, report."""

import secrets
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import attrs

from cfxkit.base.errors import in_stage
from cfxkit.base.hashing import is_partial
from cfxkit.base.progress import Progress
from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import Outcome, ReasonOutcome
from cfxkit.engine.answering import Answerer
from cfxkit.engine.guards import GuardedModel, Narrowed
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
from cfxkit.engine.stages import CachedStages, Result, Stages, as_records, key_of
from cfxkit.engine.targets import Target
from cfxkit.engine.verifying import across_methods, needs_comparing, verify
from cfxkit.engine.workers.sharing import Workers
from cfxkit.pipeline.spec import Pipeline, running_order
from cfxkit.results.folder import RunFolder
from cfxkit.results.records import Measurement, Run
from cfxkit.results.wording import dropped_lines


def execute(pipeline: Pipeline, out: Path | None, progress: Progress, workers: Workers) -> Run:
    stages = CachedStages(progress)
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
    pipeline: Pipeline, model_key: str, cohorts: Mapping[int, str], context: Context, stages: CachedStages
) -> Findings:
    users = list(cohorts)
    # What needs no model comes first, so that a bad key or server stops the run before any training.
    filtered = _filter_users(pipeline, users, context, stages)
    pools = {
        name: gather_reasons(name, method.reasons, context, stages)
        for name, method in pipeline.reason_methods.items()
        if method.reasons
    }

    trained = train(pipeline, model_key, context, stages)
    model = trained.value
    with in_stage("train"):
        probe = take_probe(model, pipeline.recommender, context.data, users)
    context = attrs.evolve(context, model=model)
    measure_model = partial(measure_accuracy, pipeline.recommender.name, model, context.data, pipeline.seed)
    accuracy = stages.run("accuracy", [trained], measure_model, as_records(Measurement)).value

    sets = _explain(pipeline, trained, users, filtered, context, stages)
    rankings = _rank(pipeline, trained, users, pools, context, stages)
    with stages.timed("metrics"):
        entries = score_sets(sets, pipeline, context) | score_rankings(rankings, pools, pipeline, context)
        board = measure(entries, cohorts, context.seed)
    return Findings(model, cohorts, sets, rankings, pools, accuracy, board, probe)


def _filter_users(
    pipeline: Pipeline, users: list[int], context: Context, stages: Stages
) -> dict[str, Result[dict[int, Narrowed]]]:
    """By method and user, what the filters that need no model left."""
    key = key_of("users", [context.data.fingerprint, context.seed, users, pipeline.rules])
    answerer = Answerer(context, Result(list(map(Target.without_list, users)), key), stages)
    filtered = {}
    for name, method in pipeline.counterfactual_methods.items():
        narrowed = answerer.filter_users(name, method)
        filtered[name] = Result(dict(zip(users, narrowed.value, strict=True)), narrowed.key)
    return filtered


def _explain(
    pipeline: Pipeline,
    trained: Result[GuardedModel],
    users: list[int],
    filtered: Mapping[str, Result[dict[int, Narrowed]]],
    context: Context,
    stages: Stages,
) -> dict[str, list[Outcome]]:
    methods = pipeline.counterfactual_methods
    if not methods:
        return {}
    answerer = Answerer(context, recommend(trained, pipeline, users, context, stages), stages)
    answers = {name: answerer.answer(name, methods[name], filtered[name]) for name in running_order(methods)}
    how = pipeline.evaluate.verify
    verified = {}
    for name, method in methods.items():
        last_rank = method.generator.member("last_rank") or pipeline.explain.top
        outcomes = [outcome for outcome in answers[name].value if outcome.rank <= last_rank]
        work = partial(verify, outcomes, how, trained.value, pipeline.recommender.offers, context)
        if how != "none" or any(map(needs_comparing, outcomes)):
            depends_on = [answers[name], how, context.retraining]
            outcomes = stages.run("verify", depends_on, work, as_records(Outcome), name).value
        verified[name] = outcomes
    return across_methods(verified)


def _rank(
    pipeline: Pipeline,
    trained: Result[GuardedModel],
    users: list[int],
    pools: dict[str, ReasonPool],
    context: Context,
    stages: CachedStages,
) -> dict[str, dict[int, ReasonOutcome]]:
    if not pipeline.reason_methods:
        return {}
    with stages.timed("candidates"):
        slates = make_slates(pipeline.candidates, users, trained.value, context.eligibility, context.seed)
    key = key_of("candidates", [trained, pipeline.candidates, pipeline.rules, list(slates)])
    runner = ReasonRunner(pipeline, context, stages, Result(list(slates.values()), key))
    return {
        name: runner.run(name, method, pools.get(name)) for name, method in pipeline.reason_methods.items()
    }
