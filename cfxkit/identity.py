"""What makes a model or a run the one it is: the keys, and the manifest that records them."""

import importlib.metadata
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from cfxkit.config.component import plain
from cfxkit.config.options import is_frame
from cfxkit.config.pipeline import Pipeline
from cfxkit.context import Context
from cfxkit.data.dataset import Dataset
from cfxkit.evaluation.scoreboard import Scoreboard
from cfxkit.fingerprints import code_fingerprint, content_hash, fingerprint
from cfxkit.reasons.pool import ReasonPool
from cfxkit.run_folder import FORMAT

_LIBRARIES = (
    "cfxkit",
    "torch",
    "recbole",
    "numpy",
    "pandas",
    "litellm",
    "transformers",
    "sentence-transformers",
)


def model_key(pipeline: Pipeline, data: Dataset) -> str:
    recommender = pipeline.recommender
    with recommender.blamed():
        own = recommender.instance.identity(data) if hasattr(recommender.instance, "identity") else None
    return fingerprint(data.fingerprint, pipeline.seed, recommender.fingerprint(), own)


def run_key(pipeline: Pipeline, trained: str, cohorts: Mapping[int, str]) -> str:
    methods = [
        [name, [part.fingerprint() for part in method.components]]
        for name, method in pipeline.methods.items()
    ]
    metrics = [metric.fingerprint() for metric in pipeline.evaluate.metrics]
    settings = plain([attrs.evolve(pipeline.evaluate, metrics=()), pipeline.candidates])
    code = code_fingerprint(__name__)
    return fingerprint(trained, list(cohorts.items()), methods, metrics, settings, code)


def data_inputs(pipeline: Pipeline) -> dict[str, Any]:
    """The data source's options that are files or DataFrames."""
    options = pipeline.data.options.items()
    return {name: value for name, value in options if isinstance(value, Path) or is_frame(value)}


def make_manifest(
    pipeline: Pipeline, context: Context, users: int, board: Scoreboard, pools: Mapping[str, ReasonPool]
) -> dict[str, Any]:
    data, meter = context.data, context.llms.meter
    config = plain(pipeline)
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    hashes = {name: content_hash(value) for name, value in data_inputs(pipeline).items()}
    return {
        "format": FORMAT,
        "name": config.pop("name"),
        "config": config,
        "versions": {"python": platform.python_version(), **versions},
        "data": {**data.sizes(), "explained_users": users},
        "data_hashes": {"prepared": data.fingerprint, **hashes},
        "llm_calls": sum(usage.calls for usage in meter.by_model.values()),
        "llm": plain(meter.by_model),
        "reasons": {name: {"file": pool.file_name, **pool.sizes()} for name, pool in pools.items()},
        "caveats": plain(board.caveats),
        "notes": board.notes,
        "dropped": dict(data.dropped),
    }
