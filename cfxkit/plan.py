"""What a run would do, worked out without training."""

from collections import Counter

from cfxkit.config.pipeline import Pipeline
from cfxkit.context import Context
from cfxkit.errors import InputError
from cfxkit.llm.forecast import forecast, gather_demands, hold_to_limit
from cfxkit.progress import Progress
from cfxkit.results import Plan
from cfxkit.runner import load_data, plan_costs
from cfxkit.stages import Stages
from cfxkit.users import choose_users

_START_UP_SECONDS = 4
_OUTPUT_SECONDS_PER_EXPLANATION = 1.5e-4
_INFLUENCES_PER_USE = Counter(influence=1, refit=15)


def make_plan(pipeline: Pipeline, progress: Progress) -> Plan:
    data = load_data(pipeline, Stages(progress))
    context = Context(data, pipeline.seed, progress)
    cohorts = choose_users(pipeline.users, context)
    seconds = None
    if costs := plan_costs(pipeline, data):
        parts, settings, verify = (
            pipeline.method_components,
            pipeline.evaluate.retrain,
            pipeline.evaluate.verify,
        )
        influences = sum(_INFLUENCES_PER_USE[need] for part in parts for need in part.needs)
        influences += (verify == "refit") * len(pipeline.methods) * _INFLUENCES_PER_USE["refit"]
        retrainings = sum(getattr(part.instance, "retrainings", 0) for part in parts)
        retrainings += (
            (verify == "retrain")
            * len(pipeline.methods)
            * (1 + settings.random_control)
            * settings.groups
            * settings.seeds
        )
        per_user = costs.score_user + influences * costs.influence_user
        per_user += len(pipeline.methods) * _OUTPUT_SECONDS_PER_EXPLANATION
        seconds = _START_UP_SECONDS + costs.fit + len(cohorts) * per_user
        seconds += retrainings * (settings.steps or costs.retrain_steps) * costs.retrain_step
    demands, refusal = gather_demands(pipeline, list(cohorts), context), None
    try:
        hold_to_limit(demands)
    except InputError as error:
        refusal = str(error)
    sizes = dict(Counter(cohorts.values()))
    return Plan(data.sizes(), sizes, list(pipeline.methods), seconds, forecast(demands), refusal)
