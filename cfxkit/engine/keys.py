"""What makes a model or a run the one it is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from cfxkit.base.devices import resolve_device
from cfxkit.base.errors import in_stage
from cfxkit.base.hashing import fingerprint
from cfxkit.base.options import is_frame
from cfxkit.data.dataset import Dataset
from cfxkit.pipeline.code import environment_fingerprint
from cfxkit.pipeline.component import plain
from cfxkit.pipeline.spec import Pipeline


def model_key(pipeline: Pipeline, data: Dataset) -> str:
    with in_stage("plan"):
        recommender = pipeline.recommender.fingerprint(data=data)
    return fingerprint(data.fingerprint, pipeline.seed, recommender, resolve_device(pipeline.device))


def run_key(pipeline: Pipeline, trained: str, cohorts: Mapping[int, str]) -> str:
    methods = [
        [name, [part.fingerprint() for part in method.components]]
        for name, method in pipeline.methods.items()
    ]
    metrics = [metric.fingerprint() for metric in pipeline.evaluate.metrics]
    settings = plain(
        [attrs.evolve(pipeline.evaluate, metrics=()), pipeline.candidates, pipeline.explain, pipeline.rules]
    )
    code = environment_fingerprint()
    return fingerprint(trained, list(cohorts.items()), methods, metrics, settings, code)


def uncached_lines(pipeline: Pipeline, data: Dataset) -> list[str]:
    """A sentence for each component whose results cannot be cached."""
    causes = [(pipeline.recommender, pipeline.recommender.why_unidentified(data))]
    causes += [(component, component.why_unidentified()) for component in pipeline.method_components]
    lines = [
        f"The {component.registration.kind} {component.name!r} is not cached: {cause}."
        for component, cause in causes
        if cause
    ]
    return list(dict.fromkeys(lines))


def data_inputs(pipeline: Pipeline) -> dict[str, Any]:
    """The data source's options that are files or DataFrames."""
    options = pipeline.data.options.items()
    return {name: value for name, value in options if isinstance(value, Path) or is_frame(value)}
