"""What a run would do, worked out without training."""

from collections import Counter

from cfxkit.config.pipeline import Pipeline
from cfxkit.errors import InputError
from cfxkit.llm.forecast import forecast, gather_demands, hold_to_limit
from cfxkit.preparation import plan_costs, start_context
from cfxkit.progress import Progress
from cfxkit.results import Plan
from cfxkit.stages import Stages
from cfxkit.users import choose_users

_START_UP_SECONDS = 4
_OUTPUT_SECONDS_PER_EXPLANATION = 1.5e-4
_SAMPLES_PER_INFLUENCE = 20
_INFLUENCES_PER_USE = Counter({"influence": 1, "refit": 15, "what-if": 2})


def make_plan(pipeline: Pipeline, progress: Progress) -> Plan:
    context = start_context(pipeline, Stages(progress), progress)
    data = context.data
    cohorts = choose_users(pipeline.users, context)
    seconds = None
    if costs := plan_costs(pipeline, data):
        parts, settings, verify = (
            pipeline.method_components,
            pipeline.evaluate.retrain,
            pipeline.evaluate.verify,
        )
        influences = sum(_INFLUENCES_PER_USE[need] for part in parts for need in part.needs)
        influences += (
            (verify == "refit") * len(pipeline.counterfactual_methods) * _INFLUENCES_PER_USE["refit"]
        )
        influences += sum(getattr(part.instance, "samples", 0) for part in parts) // _SAMPLES_PER_INFLUENCE
        retrainings = sum(
            getattr(part.instance, "retrainings", 0) for part in parts if "retrain" in part.needs
        )
        retrainings += (
            (verify == "retrain")
            * len(pipeline.counterfactual_methods)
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
    reads_text = bool(demands) or any(part.embedders for part in pipeline.method_components)
    sizes = dict(Counter(cohorts.values()))
    return Plan(
        data.sizes(),
        sizes,
        list(pipeline.methods),
        seconds,
        forecast(demands),
        refusal,
        data.dropped,
        reads_text,
    )
