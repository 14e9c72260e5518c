"""A run's recommender, methods and cohorts, in the words of the plugins that they come from."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from cfxkit.components.records import EVERYONE
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.schema import summary_of
from cfxkit.results.records import Run

_CONTROL = "random"
_STEPS = {
    "filters": ("history-filter", "Sets history items aside with"),
    "generator": ("counterfactual-generator", "Proposes sets with"),
    "reasons": ("reason-source", "Takes reasons from"),
    "selector": ("explanation-selector", "Chooses among them with"),
    "ranker": ("ranker", "Ranks the candidates with"),
}

Settings = Mapping[str, Any]


def controls(run: Run) -> set[str]:
    """The methods in which a step is left to chance."""
    return {
        name
        for name, method in run.manifest["config"]["methods"].items()
        if any(settings["use"] == _CONTROL for _, settings in _steps(method))
    }


def methods(run: Run) -> dict[str, list[str]]:
    """By method, a sentence or two on each of its steps. A component is described where it first appears."""
    steps = {name: _steps(method) for name, method in run.manifest["config"]["methods"].items()}
    every_step = [step for method_steps in steps.values() for step in method_steps]
    described: dict[str, list[str]] = {name: [] for name in steps}
    introduced = set()
    for name, method_steps in steps.items():
        for step, settings in method_steps:
            kind, action = _STEPS[step]
            use = settings["use"]
            peers = [other for other_step, other in every_step if (other_step, other["use"]) == (step, use)]
            line = f"{action} “{use}”{_distinguishing_options(settings, peers)}."
            if (kind, use) not in introduced:
                introduced.add((kind, use))
                line = f"{line} {_summary(kind, use)}".strip()
            described[name].append(line)
    return described


def cohorts(run: Run) -> dict[str, str]:
    names = dict.fromkeys(row.cohort for row in run.metrics if row.cohort != EVERYONE)
    return {name: _summary("cohort", name) or "Defined by a plugin of this run." for name in names}


def recommender(run: Run) -> str:
    return _summary("recommender", run.manifest["config"]["recommender"]["use"])


def _steps(method: Settings) -> list[tuple[str, Settings]]:
    steps = [("filters", settings) for settings in method.get("filters", [])]
    return steps + [(step, method[step]) for step in _STEPS if step != "filters" and method.get(step)]


def _distinguishing_options(settings: Settings, peers: Sequence[Settings]) -> str:
    """Those on which the run's uses of one component differ."""
    options = [
        f"{name} = {json.dumps(value, ensure_ascii=False)}"
        for name, value in settings.items()
        if value is not None and any(peer.get(name) != value for peer in peers)
    ]
    return f" ({', '.join(options)})" if options else ""


def _summary(kind: str, name: str) -> str:
    """Empty for a component that is not installed."""
    return _installed_summaries().get((kind, name), "")


@functools.cache
def _installed_summaries() -> dict[tuple[str, str], str]:
    return {(found.kind, found.name): summary_of(found.cls) for found in Registry().components}
