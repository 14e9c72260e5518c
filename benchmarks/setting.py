"""The data, models and clock that the benchmarks share."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import cfxkit
from cfxkit import Candidate, Context, Outcome
from cfxkit.base.progress import Progress
from cfxkit.engine.keys import model_key
from cfxkit.engine.preparation import load_data, train
from cfxkit.engine.stages import CachedStages
from cfxkit.engine.verifying import verify
from cfxkit.pipeline.document import overridden, read_document
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.validation import validate

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("CFXKIT_SHARED", ROOT.parent / "shared"))
REFERENCE_PROTOCOL = {"groups": 8, "seeds": 3, "steps": 5000, "average": False}


def _files(folder, **names):
    return {f"data.{option}": str(SHARED / "data" / folder / name) for option, name in names.items()}


PIPELINES = {
    "oracle": (SHARED / "oracle" / "pipeline.toml", {}),
    "ml-100k": (ROOT / "examples" / "ml-100k.toml", {}),
    "ml-1m": (
        ROOT / "examples" / "ml-1m.toml",
        _files("ml-1m", interactions="ratings.dat", items="movies.dat"),
    ),
    "ml-1m-plots": (
        ROOT / "examples" / "llm-filter-ml-1m.toml",
        _files("ml-1m", interactions="ratings.dat", items="movies.dat")
        | _files("descriptions", descriptions="ml-1m.csv"),
    ),
    "ml-1m-what-if": (
        ROOT / "examples" / "ml-1m-explainers.toml",
        {"data": {"interactions": str(SHARED / "data" / "ml-1m"), "split": "leave-last"}},
    ),
    "amazon": (
        ROOT / "examples" / "amazon-video-games.toml",
        _files("amazon-video-games-2018", interactions="interactions.csv", items="items.csv"),
    ),
}
for short, folder in {
    "books": "Amazon_Books_small",
    "cds": "Amazon_CDs_and_Vinyl_small",
    "movies": "ml-latest-small",
}.items():
    PIPELINES[short] = (
        ROOT / "examples" / f"causalx-{short}.toml",
        _files(f"causalx/{folder}", interactions=f"{folder}.inter", items=f"{folder}.item"),
    )


def load(name, changes=None):
    """A named pipeline, and a context with its data."""
    path, overrides = PIPELINES[name]
    pipeline = validate(overridden(read_document(path), overrides | (changes or {})), path, Registry())
    return pipeline, Context(load_data(pipeline, CachedStages(Progress(visible=False))), pipeline.seed)


def trained(name):
    """A named pipeline's model."""
    pipeline, context = load(name)
    return train(
        pipeline, model_key(pipeline, context.data), context, CachedStages(context.progress)
    ).value.unguarded


def run(name, overrides, **options):
    """A named pipeline's results, with some settings changed."""
    path, own = PIPELINES[name]
    with tempfile.TemporaryDirectory() as folder:
        return cfxkit.run(path, overrides=own | overrides, out=folder, **options)


def claims(name, generator):
    """By user index, a generator's unjudged outcomes on a named pipeline."""
    data = load(name)[1].data
    users, items = ({name: at for at, name in enumerate(ids)} for ids in (data.user_ids, data.item_ids))
    settings = {"methods": {"m": {"generator": generator}}, "users": {}, "evaluate": {"verify": "none"}}
    return {
        users[row.user]: Outcome(
            users[row.user],
            row.status,
            items.get(row.recommended),
            Candidate(tuple(map(items.get, row.removed)), items[row.replacement]) if row.removed else None,
        )
        for row in run(name, settings).explanations
    }


def judge(outcomes, how, model, context):
    """By user index, the outcomes with the verdicts of one check."""
    checked = verify(list(outcomes.values()), how, model, {how}, context)
    return {outcome.user: outcome for outcome in checked}


def rates(outcomes):
    """Judged outcomes in a line."""
    verdicts = [outcome.verdict for outcome in outcomes.values() if outcome.verdict]
    shares = {
        name: sum(getattr(v, name) for v in verdicts) / len(outcomes)
        for name in ("true", "placebo", "caused")
    }
    return ", ".join(f"{name} {share:.1%}" for name, share in shares.items())


def median_seconds(contenders, repeats):
    """By name, the median time of each function. They take turns, so that a busy moment hits all alike."""
    times = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}
