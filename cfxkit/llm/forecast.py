"""What a pipeline's LLM calls may come to, before any is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cfxkit.config.component import Component
from cfxkit.config.pipeline import Pipeline, ReasonMethod
from cfxkit.context import Context
from cfxkit.errors import InputError
from cfxkit.llm.library import litellm, provider_of
from cfxkit.llm.meter import Meter
from cfxkit.llm.prices import price
from cfxkit.llm.records import Demand
from cfxkit.llm.settings import LLMSettings
from cfxkit.llm.thinking import thinking_room
from cfxkit.results import LLMForecast

Demands = list[tuple[LLMSettings, Demand]]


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
    demands = []
    for component, served in asking.values():
        if component.llm:
            _check_provider(component.llm)
            with component.blamed():
                demand = component.instance.demand(np.array(served), context.for_component(component))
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
