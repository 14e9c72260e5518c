"""What a run would do, worked out without training."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from cfxkit.base.errors import InputError
from cfxkit.base.progress import Progress
from cfxkit.components.context import Context
from cfxkit.components.kinds import Costs
from cfxkit.engine import guards
from cfxkit.engine.preparation import choose_users, plan_costs, start_context
from cfxkit.engine.stages import CachedStages
from cfxkit.llm.library import litellm, provider_of
from cfxkit.llm.meter import Meter
from cfxkit.llm.prices import price
from cfxkit.llm.records import Demand
from cfxkit.llm.settings import LLMSettings
from cfxkit.llm.thinking import thinking_room
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.spec import Pipeline, ReasonMethod
from cfxkit.results.records import LLMForecast, Plan

_START_UP_SECONDS = 4
_OUTPUT_SECONDS_PER_EXPLANATION = 1.5e-4
_SAMPLES_PER_INFLUENCE = 20
_INFLUENCES_PER_USE = Counter({"influence": 1, "refit": 15, "what-if": 2})

Demands = list[tuple[LLMSettings, Demand]]


def make_plan(pipeline: Pipeline, progress: Progress) -> Plan:
    context = start_context(pipeline, CachedStages(progress), progress)
    data = context.data
    cohorts = choose_users(pipeline.users, context)
    costs = plan_costs(pipeline, data)
    seconds = None if costs is None else _seconds(pipeline, costs, len(cohorts))
    demands = gather_demands(pipeline, list(cohorts), context)
    refusal = None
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


def _seconds(pipeline: Pipeline, costs: Costs, users: int) -> float:
    methods = pipeline.counterfactual_methods.values()
    steps = [step for method in methods for step in method.components]
    settings = pipeline.evaluate.retrain
    top = pipeline.explain.top

    influences = sum(_INFLUENCES_PER_USE[need] for part in pipeline.method_components for need in part.needs)
    influences += sum(step.member("samples") for step in steps) // _SAMPLES_PER_INFLUENCE
    retrainings = sum(step.member("retrainings") for step in steps if "retrain" in step.needs)
    if pipeline.evaluate.verify in ("refit", "retrain"):
        influences += len(methods) * _INFLUENCES_PER_USE["refit"]
    if pipeline.evaluate.verify == "retrain":
        arms = 2 if settings.random_control else 1
        retrainings += len(methods) * arms * max(settings.groups, top + 1) * settings.seeds

    per_query = influences * costs.influence_user + len(pipeline.methods) * _OUTPUT_SECONDS_PER_EXPLANATION
    retraining = (settings.steps or costs.retrain_steps) * costs.retrain_step
    explaining = users * (costs.score_user + top * per_query)
    return float(_START_UP_SECONDS + costs.fit + explaining + retrainings * retraining)


def gather_demands(pipeline: Pipeline, users: Sequence[int], context: Context) -> Demands:
    """Methods that start with the same components ask the same prompts, which count once."""
    ranked = pipeline.candidates.eligible(users, context.data) if pipeline.reason_methods else []
    asking: dict[str, tuple[Component[Any], Sequence[int]]] = {}
    for method in pipeline.methods.values():
        served = ranked if isinstance(method, ReasonMethod) else users
        chain = method.components
        followers = pipeline.evaluate.metrics_for(method)
        if isinstance(method, ReasonMethod) and method.has_control(pipeline.evaluate):
            followers.append(method.ranker)
        for steps in [chain[: at + 1] for at in range(len(chain))] + [[*chain, last] for last in followers]:
            asking[repr([step.describe() for step in steps])] = steps[-1], served
    per_query = [
        step
        for method in pipeline.counterfactual_methods.values()
        for step in [
            *method.components[len(method.before_training) :],
            *pipeline.evaluate.metrics_for(method),
        ]
    ]
    demands = []
    for component, served in asking.values():
        if component.llm:
            _check_provider(component.llm)
            # A step that sees the list is asked once for each item that is explained.
            per_item = component in per_query
            asked = np.repeat(served, pipeline.explain.top if per_item else 1)
            demand = guards.demand(component, component.bind(context), asked)
            demands.append((component.llm, demand))
    return demands


def _check_provider(settings: LLMSettings) -> None:
    if settings.is_local or settings.prefix in litellm().provider_list or provider_of(settings.model):
        return
    raise InputError(
        f"litellm knows no provider for the model {settings.model!r}. Put one before it: "
        "openai/, anthropic/, ollama_chat/, hosted_vllm/, llamafile/ for llama.cpp, or local/."
    )


def forecast(demands: Demands) -> list[LLMForecast]:
    forecasts = []
    for model, settings in {settings.model: settings for settings, _ in demands}.items():
        total = sum((demand for asked, demand in demands if asked.model == model), Demand())
        answer_tokens = total.answer_tokens + total.calls * thinking_room(settings)
        dollars = price(settings, total.prompt_tokens, answer_tokens)
        forecasts.append(LLMForecast(model, total.calls, total.prompt_tokens, answer_tokens, dollars))
    return forecasts


def hold_to_limit(demands: Demands) -> None:
    """Raises InputError past `max_calls`."""
    limited = [(settings, demand.calls) for settings, demand in demands if settings.call_limit is not None]
    if limited:
        Meter().reserve(limited[0][0], sum(calls for _, calls in limited))
