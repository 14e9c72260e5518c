"""`because`: its ranks against brute force, its time for ten items, its truth on NeuMF, and a blind sample.

python benchmarks/because.py exact | speed | neumf DATA | sample
"""

import argparse
import os
import statistics
import tempfile
import time

import numpy as np
import setting

import cfxkit

EXPLAINING = ("recommend", "generate", "select", "verify")
SAMPLED = {"ml-100k": "MovieLens", "amazon": "Amazon Video Games", "books": "Books"}
USERS_READ = 20


def on_ease(top, generator="because", **overrides):
    methods = {generator: {"generator": generator}}
    settings = {"recommender": "ease", "data.split": "none", "users": {}, "evaluate": {}, "methods": methods}
    return settings | {"explain.top": top} | overrides


def exact(options):
    path, overrides = setting.PIPELINES["ml-100k"]
    with tempfile.TemporaryDirectory() as folder:
        run = cfxkit.run(path, overrides=overrides | on_ease(10), out=folder)
        data = cfxkit.Dataset.load(run.folder / "data.safetensors")
        weights = cfxkit.LinearModel.read_weights(run.folder, data).astype(float)
    equal = 0
    for row in run.explanations:
        history = data.train.of(data.user_index[row.user])
        scores = weights[[item for item in history if data.item_ids[item] not in row.removed]].sum(0)
        scores[history] = -np.inf
        equal += row.rank_without == 1 + (scores > scores[data.item_index[row.recommended]]).sum()
    holding = sum(bool(row.holds) for row in run.explanations)
    print(
        f"Of {10 * data.n_users:,} items, {holding:,} are explained, and {equal:,} ranks equal brute force's."
    )
    for metric in ("size", "rank_fell_rate", "enough_rate", "thin_rate", "random_rate"):
        print(f"{metric}: {run.metric('because', metric).value:.3f}")


def speed(options):
    """Each run has an empty cache. The first is not counted, as it imports the libraries."""
    for name in ("ml-100k", "ml-1m"):
        times = {(top, part): [] for top in (1, 10) for part in ("explaining", "whole run")}
        for top in (1, *(1, 10) * 3):
            with tempfile.TemporaryDirectory() as cache:
                os.environ["CFXKIT_CACHE"] = cache
                start = time.perf_counter()
                run = setting.run(name, on_ease(top))
            times[top, "whole run"].append(time.perf_counter() - start)
            stages = run.manifest["stages"]
            times[top, "explaining"].append(
                sum(one["seconds"] for one in stages if one["name"] in EXPLAINING)
            )
        for part in ("explaining", "whole run"):
            one, ten = (statistics.median(times[top, part][-3:]) for top in (1, 10))
            print(f"{name}, {part}: {one:.2f} s for one item, {ten:.2f} s for ten, {ten / one:.1f} times")


def neumf(options):
    data = setting.load(options.data)[1].data
    users = np.random.default_rng(options.seed).permutation(data.user_ids)[: options.users].tolist()
    overrides = {"methods": {"m": {"generator": "because"}}, "users": {"ids": users}, "evaluate": {}}
    run = setting.run(options.data, overrides | {"seed": options.seed})
    for metric in ("caused_rate", "random_rate", "rank_fell_rate", "displaced_rate", "thin_rate", "size"):
        row = run.metric("m", metric)
        print(f"{metric}: {row.value:.3f} ({row.low:.3f} to {row.high:.3f}, {row.n} users)")


def sample(options):
    """Each method's first item for random users, shuffled. The methods are written to the file `key`."""
    rng = np.random.default_rng(options.seed)
    lines = []
    for name, title in SAMPLED.items():
        data = setting.load(name, on_ease(1))[1].data
        users = rng.permutation(data.user_ids)[: 3 * USERS_READ].tolist()
        for method in ("because", "verified"):
            run = setting.run(name, on_ease(1, method, users={"ids": users}))
            rows = [row for row in run.explanations if row.holds]
            for row in rng.permutation(np.array(rows))[:USERS_READ]:
                # Neither the order of the items nor the sentence may give the method away.
                cited = [data.titles[data.item_index[item]][:70] for item in rng.permutation(row.removed)]
                item = data.titles[data.item_index[row.recommended]][:70]
                lines.append((f"[{title}] {item} <- {' | '.join(cited)}", method))
    order = rng.permutation(len(lines))
    print("\n".join(f"{number} {lines[at][0]}" for number, at in enumerate(order)))
    with open(options.key, "w") as key:  # noqa: PTH123
        key.write("\n".join(f"{number} {lines[at][1]}" for number, at in enumerate(order)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("exact", "speed", "neumf", "sample"))
    parser.add_argument("data", nargs="?", default="ml-100k", choices=setting.PIPELINES)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--key", default="key.txt")
    options = parser.parse_args()
    globals()[options.part](options)
