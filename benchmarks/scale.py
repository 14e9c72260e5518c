"""How time and memory grow with the log: python benchmarks/scale.py [PART...]

growth   from 1 to 10 million interactions: a training epoch, and explaining every user
long     the other users' time with and without one user who has 20,000 interactions
workers  one single-threaded worker against two, on a run that is mostly verification
"""

import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import synthetic
from pages import publish
from setting import median_seconds
from watching import watch

from cfxkit.components.records import Proposal
from cfxkit.embedding import spread
from cfxkit.engine import guards
from cfxkit.engine.batches import ask_in_batches
from cfxkit.pipeline.restoring import make_component
from cfxkit.results.folder import open_data
from cfxkit.testing import small_context, small_data, small_queries
from cfxkit_recbole.neumf.descent import Descent, Feed, Recipe

SIZES = (1_000_000, 10_000_000)
EXPLAINING = ("recommend", "generate", "select", "verify")
NEUMF = {"use": "neumf", "epochs": 2, "patience": 0}
SETTINGS = {
    "NeuMF, `accent`": {
        "recommender": NEUMF,
        "methods": {"m": {"generator": "accent"}},
        "evaluate": {"verify": "none"},
    },
    "EASE, `verified`, checked": {"recommender": "ease", "methods": {"m": {"generator": "verified"}}},
}
RETRAINED = SETTINGS["NeuMF, `accent`"] | {"evaluate": {"retrain": {"steps": 10}}}
LONG_HISTORY = 20_000
LARGE_CATALOGUE = 30_000


def epoch_of(run):
    """A function that trains the run's NeuMF for one more epoch."""
    data = open_data(run)
    options = make_component("recommender", NEUMF).instance
    recipe = Recipe.of(options, data)
    feed = Feed(data.train, data.n_items, recipe)
    descent = Descent(
        options.load(run.folder, data).network, recipe, feed, np.ones((1, len(data.train.items)), bool), [0]
    )
    return lambda: spread(lambda steps: descent.advance(steps, steps), [feed.steps_per_epoch])


def growth():
    rows = []

    def add(label, small, large):
        rows.append([label, f"{small:.3g}", f"{large:.3g}", f"{large / small:.1f}"])

    with tempfile.TemporaryDirectory() as folder:
        for label, setting in SETTINGS.items():
            runs = [watch(setting | {"data": synthetic.write_log(size)}, folder) for size in SIZES]
            print(
                label,
                *(
                    f"{watched.run.manifest['data']}\n{watched.stages}\n{watched.gigabytes}"
                    for watched in runs
                ),
                sep="\n",
            )
            if setting["recommender"] is NEUMF:
                add("Loading, s", *(watched.total("data") for watched in runs))
                add(
                    "A NeuMF epoch, s",
                    *median_seconds(
                        {at: epoch_of(watched.run) for at, watched in enumerate(runs)}, 3
                    ).values(),
                )
            add(f"{label}: explaining all users, s", *(watched.total(*EXPLAINING) for watched in runs))
            add("The whole command, s", *(watched.seconds for watched in runs))
            add("Its peak memory, GB", *(max(watched.gigabytes.values()) for watched in runs))
        runs = [watch(RETRAINED | {"data": synthetic.write_log(size)}, folder) for size in SIZES]
        peaks = (max(watched.gigabytes.values()) for watched in runs)
        add("NeuMF, `accent`, checked by 48 short retrainings: peak memory, GB", *peaks)
    publish("speed", "growth", ["", "1 million", "10 million", "Ratio"], rows)


def long():
    log = pd.read_csv(synthetic.write_log(200_000, LARGE_CATALOGUE)["interactions"])
    items = np.random.default_rng(0).permutation(LARGE_CATALOGUE)[:LONG_HISTORY]
    data = small_data(
        pd.concat([log, pd.DataFrame({"user": 10**9, "item": items, "rating": 3, "timestamp": 0})])
    )
    rows = []
    for recommender, table in (
        (NEUMF, "accent"),
        (NEUMF, {"use": "verified", "budget": 0}),
        ("itemknn", "verified"),
    ):
        shared = small_context(recommender, data)
        offers = make_component("recommender", recommender).instance.offers
        generator = make_component("counterfactual-generator", table, on_offer=offers)
        *others, giant = small_queries(shared, generator.depth)
        ask = partial(ask_in_batches, guards.generate, generator, generator.bind(shared), Proposal)
        batches = {
            "others": others[:127],
            "alone": [giant],
            "together": [*others[:60], giant, *others[60:127]],
        }
        seconds = median_seconds({name: partial(ask, batch) for name, batch in batches.items()}, 3)
        label = f"{'NeuMF' if recommender is NEUMF else 'ItemKNN'}, `{generator.name}`"
        rows.append([label, *(f"{taken:.3g}" for taken in seconds.values())])
    publish("speed", "long", ["Seconds", "127 users", "The long history alone", "All in one batch"], rows)


def workers():
    pipeline = {
        "data": {"use": "ml-100k", "split": "leave-last"},
        "recommender": "neumf",
        "methods": {"accent": {"generator": "accent"}},
        "evaluate": {"retrain": {"steps": 5000}},
    }
    runs = {}
    for count in ("1", "2"):
        with tempfile.TemporaryDirectory() as folder:
            runs[count] = watch(pipeline, folder, ["--workers", count])
    assert runs["1"].run.explanations == runs["2"].run.explanations
    times = {
        "The whole command": [watched.seconds for watched in runs.values()],
        "Verification": [watched.total("verify") for watched in runs.values()],
    }
    rows = [[label, f"{one:.0f}", f"{two:.0f}", f"{one / two:.2f}"] for label, (one, two) in times.items()]
    publish("speed", "workers", ["Seconds", "One worker", "Two", "Ratio"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["growth", "long", "workers"]:
        {"growth": growth, "long": long, "workers": workers}[part]()
