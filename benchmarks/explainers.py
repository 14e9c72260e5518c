"""`verified` against the other explainers: python benchmarks/explainers.py MODEL [--data NAME] [--part PART]

The parts are `metrics` (fidelity and time), `leave-top` (the set that takes the item out of the top five) and
`aligned` (popularity bias, and padding by brute force).
"""

import argparse

import attrs
import numpy as np
import pandas as pd
import setting

from cfxkit.engine import guards
from cfxkit.engine.keys import model_key
from cfxkit.engine.preparation import train
from cfxkit.engine.stages import CachedStages
from cfxkit.engine.targets import TopItems

DATA = {"ml-1m": "ml-1m-what-if", "ml-100k": "ml-100k"}
TOP = 5
SUCCESS = 0.98
MODELS = {"ease": "ease", "multivae": {"use": "recbole", "model": "MultiVAE"}}
EXPLAINERS = ("verified", "accent", "leave-one-out", "cosine", "lime-rs", "shap", "lxr")
BY_IMPORTANCE = (*EXPLAINERS[1:], "because")
METRICS = ["pn-s", "pn-r", "pos", "neg", "del", "ins", "gini", "long-tail"]


def summary(run):
    """Each method's metrics, and its `generate` stage in milliseconds a user."""
    table = run.frame("metrics").query("cohort == 'all' and not method.str.startswith('model:')")
    wide = table.pivot_table("value", "method", "metric", sort=False)
    seconds = {
        stage["method"]: stage["seconds"] for stage in run.manifest["stages"] if stage["name"] == "generate"
    }
    # The first method is charged for ranking the catalogue, which all of them share.
    seconds[next(iter(seconds))] += run.manifest["seconds"][""]["recommend"]
    wide["ms"] = 1000 * pd.Series(seconds) / run.manifest["data"]["explained_users"]
    return wide.drop(columns=["true_rate", "placebo_rate"])


def compare_metrics(data_name, model, sample):
    everyone = {"methods": {"verified": {"generator": "verified"}}, "users": {}, "evaluate": {"metrics": []}}
    run = setting.run(data_name, model | everyone)
    print(run.metric(f"model:{run.manifest['config']['recommender']['use']}", "ndcg@10"))
    print("All users", summary(run).to_string(float_format="{:.4g}".format), sep="\n", flush=True)

    users = np.random.default_rng(0).choice([row.user for row in run.explanations], sample, replace=False)
    methods = {name: {"generator": name} for name in EXPLAINERS}
    run = setting.run(
        data_name,
        model | {"methods": methods, "users": {"ids": users.tolist()}, "evaluate": {"metrics": METRICS}},
    )
    table, rows = summary(run), run.frame().query("holds == True")
    sizes = rows.assign(size=rows["removed"].map(len)).pivot(index="user", columns="method", values="size")
    table["smaller than verified"] = sizes.lt(sizes["verified"].fillna(np.inf), axis=0).sum()
    table["times slower"] = table["ms"] / table["ms"]["verified"]
    print(f"{sample} users", table.T.to_string(float_format="{:.3g}".format), sep="\n")


@attrs.frozen
class Bench:
    """A trained model, some methods, and the first recommendations of a sample of users."""

    model: object
    methods: dict
    context: object
    targets: list

    @classmethod
    def of(cls, data_name, changes, sample):
        pipeline, context = setting.load(data_name, changes | {"users": {}, "evaluate": {"metrics": []}})
        key = model_key(pipeline, context.data)
        model = train(pipeline, key, context, CachedStages(context.progress)).value
        users = np.sort(np.random.default_rng(0).permutation(context.data.n_users)[:sample])
        depth = max(step.depth for method in pipeline.methods.values() for step in method.components)
        targets = TopItems.of(model, context.eligibility, depth, users).targets(1)
        return cls(model, pipeline.methods, attrs.evolve(context, model=model), targets)

    def queries(self, depth=1):
        return [target.query(depth, self.context.eligibility) for target in self.targets]

    def proposals(self, name):
        generator = self.methods[name].generator
        return guards.generate(generator, generator.bind(self.context), self.queries(generator.depth))

    def choices(self, name):
        """Each query that the method explains, with its set."""
        selector = self.methods[name].selector
        pairs = zip(self.queries(selector.depth), self.proposals(name), strict=True)
        queries, proposals = zip(*(pair for pair in pairs if pair[1].candidates), strict=True)
        chosen = guards.select(selector, selector.bind(self.context), queries, proposals)
        return [(query, choice) for query, choice in zip(queries, chosen, strict=True) if choice]

    def scores(self, query, sets):
        """[sets, all items] without each set, straight from the model."""
        kept = np.array([~np.isin(query.history, removed) for removed in sets])
        scores = self.model.what_if(query.history, kept).astype(float)
        scores[:, query.history] = -np.inf
        return scores

    def ranks(self, query, sets):
        scores = self.scores(query, sets)
        return 1 + (scores > scores[:, [query.recommended]] + 1e-7).sum(1)

    def shortest_prefix(self, query, importance):
        """How many of the most important items must go for the recommendation to leave the top."""
        order = query.history[np.argsort(-np.array(importance), kind="stable")]
        for first in range(1, len(order) + 1, 32):
            sizes = np.arange(first, min(first + 32, len(order) + 1))
            left = self.ranks(query, [order[:size] for size in sizes]) > TOP
            if left.any():
                return sizes[left.argmax()]
        return np.inf

    def is_padded(self, query, removed):
        """Whether an item is to spare, or does not raise the recommendation's score."""
        put_back = [[other for other in removed if other != item] for item in removed]
        scores = self.scores(query, [[], *([item] for item in removed)])[:, query.recommended]
        return (self.ranks(query, put_back) > 1).any() or (scores[1:] >= scores[0]).any()


def size_summary(sizes):
    """From each user's set size, which is infinite where the recommendation stays in the top."""
    sizes = np.sort(sizes)
    found = sizes[np.isfinite(sizes)]
    easiest = sizes[: int(np.ceil(SUCCESS * len(sizes)))]
    return {
        f"pn-s@{TOP}": len(found) / len(sizes),
        "mean size": found.mean(),
        "median size": np.median(found),
        f"mean size for {SUCCESS}": easiest.mean(),
    }


def compare_leaving(data_name, model, sample, rivals):
    methods = {name: {"generator": name} for name in rivals}
    methods["verified"] = {"generator": {"use": "verified", "leave_top": TOP}}
    bench = Bench.of(data_name, model | {"methods": methods}, sample)
    sizes = dict.fromkeys((target.user for target in bench.targets), np.inf)
    for query, choice in bench.choices("verified"):
        if bench.ranks(query, [choice.removed])[0] > TOP:
            sizes[query.user] = len(choice.removed)
    rows = {f"verified, leave_top = {TOP}": size_summary(list(sizes.values()))}
    for name in rivals:
        pairs = zip(bench.queries(), bench.proposals(name), strict=True)
        rows[name] = size_summary([bench.shortest_prefix(query, found.importance) for query, found in pairs])
    print(f"{len(sizes)} users", pd.DataFrame(rows).T.to_string(float_format="{:.3f}".format), sep="\n")


def compare_alignment(data_name, model, sample):
    methods = {
        "accent": {"generator": {"use": "accent", "k": 5}},
        "verified": {"generator": "verified"},
        "aligned": {"generator": "verified", "selector": "aligned"},
    }
    bench = Bench.of(data_name, model | {"methods": methods}, sample)
    data = bench.context.data
    rows = {}
    for name in methods:
        found = [(query, list(choice.removed)) for query, choice in bench.choices(name)]
        gaps = [data.popularity[items].mean() - data.history_popularity[query.user] for query, items in found]
        rows[name] = {
            "found": len(found) / len(bench.targets),
            "flips": np.mean([bench.ranks(query, [items])[0] > 1 for query, items in found]),
            "size": np.mean([len(items) for _, items in found]),
            "epd": np.mean(np.square(gaps)),
            "padded": np.mean([bench.is_padded(query, items) for query, items in found]),
        }
    table = pd.DataFrame(rows).T
    table["accent's epd over this"] = table["epd"]["accent"] / table["epd"]
    print(f"{len(bench.targets)} users", table.to_string(float_format="{:.4f}".format), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--data", choices=DATA, default="ml-1m")
    parser.add_argument("--part", choices=["metrics", "leave-top", "aligned"], default="metrics")
    parser.add_argument("--sample", type=int, default=300, help="users for the side-by-side comparison")
    parser.add_argument("--rivals", nargs="*", default=BY_IMPORTANCE, help="explainers for leave-top")
    options = parser.parse_args()
    arguments = DATA[options.data], {"recommender": MODELS[options.model]}, options.sample
    if options.part == "metrics":
        compare_metrics(*arguments)
    elif options.part == "leave-top":
        compare_leaving(*arguments, options.rivals)
    else:
        compare_alignment(*arguments)


if __name__ == "__main__":
    main()
