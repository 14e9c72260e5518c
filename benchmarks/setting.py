"""The data, models and clock that the benchmarks share."""

import os
import statistics
import time
from pathlib import Path

from cfxkit import Context
from cfxkit.config.document import overridden, read_document
from cfxkit.config.validation import validate
from cfxkit.progress import Progress
from cfxkit.registry import Registry
from cfxkit.runner import load_data, train
from cfxkit.stages import Stages

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("CFXKIT_SHARED", ROOT.parent / "shared"))
REFERENCE_PROTOCOL = {"groups": 8, "seeds": 3, "steps": 5000, "average": False}


def _files(folder, **names):
    return {f"data.{option}": str(SHARED / "data" / folder / name) for option, name in names.items()}


PIPELINES = {
    "oracle": (SHARED / "oracle" / "pipeline.toml", {}),
    "ml-100k": (ROOT / "examples" / "quickstart.toml", {}),
    "ml-1m": (
        ROOT / "examples" / "ml-1m.toml",
        _files("ml-1m", interactions="ratings.dat", items="movies.dat"),
    ),
    "amazon": (
        ROOT / "examples" / "amazon-video-games.toml",
        _files("amazon-video-games-2018", interactions="interactions.csv", items="items.csv"),
    ),
}


def load(name):
    """A named pipeline, and a context with its data."""
    path, overrides = PIPELINES[name]
    pipeline = validate(overridden(read_document(path), overrides), path, Registry())
    return pipeline, Context(load_data(pipeline, Stages(Progress(visible=False))), pipeline.seed)


def trained(name):
    """A named pipeline's model."""
    pipeline, context = load(name)
    return train(pipeline, context, Stages(context.progress))


def median_seconds(contenders, repeats):
    """By name, the median time of each function. They take turns, so that a busy moment hits all alike."""
    times = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}
