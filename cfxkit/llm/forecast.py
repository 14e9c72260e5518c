"""What a pipeline's LLM calls may come to, before any is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cfxkit.config.component import Component
from cfxkit.config.pipeline import Pipeline, ReasonMethod
from cfxkit.context import Context
from cfxkit.llm.endpoint import Endpoint
from cfxkit.llm.meter import Meter
from cfxkit.llm.records import Demand
from cfxkit.llm.settings import LLMSettings
from cfxkit.results import LLMForecast

Demands = list[tuple[LLMSettings, Demand]]


def gather_demands(pipeline: Pipeline, users: Sequence[int], context: Context) -> Demands:
    """Methods that start with the same components ask the same prompts, which count once."""
    ranked = pipeline.candidates.eligible(users, context.data) if pipeline.reason_methods else []
    asking: dict[str, tuple[Component[Any], Sequence[int]]] = {}
    for method in pipeline.methods.values():
        own, chain = ranked if isinstance(method, ReasonMethod) else users, method.components
        followers = pipeline.evaluate.metrics_for(method)
        if isinstance(method, ReasonMethod) and method.has_control(pipeline.evaluate):
            followers.append(method.ranker)
        for steps in [chain[: at + 1] for at in range(len(chain))] + [[*chain, last] for last in followers]:
            asking[repr([step.describe() for step in steps])] = steps[-1], own
    demands = []
    for component, own in asking.values():
        if component.llm:
            Endpoint(component.llm).check_provider()
            with component.blamed():
                demand = component.instance.demand(np.array(own), context.for_component(component))
            demands.append((component.llm, demand))
    return demands


def forecast(demands: Demands) -> list[LLMForecast]:
    forecasts = []
    for model, settings in {settings.model: settings for settings, _ in demands}.items():
        total = sum((demand for own, demand in demands if own.model == model), Demand())
        answer_tokens = total.answer_tokens + total.calls * settings.thinking_tokens
        dollars = Endpoint(settings).price(total.prompt_tokens, answer_tokens)
        forecasts.append(LLMForecast(model, total.calls, total.prompt_tokens, answer_tokens, dollars))
    return forecasts


def hold_to_limit(demands: Demands) -> None:
    """Raises InputError past `max_calls`."""
    limited = [(settings, demand.calls) for settings, demand in demands if settings.call_limit is not None]
    if limited:
        Meter().reserve(limited[0][0], sum(calls for _, calls in limited))
