"""Every feature through the CLI and the API, beside a baseline: python benchmarks/suite.py [DATA...]

DATA is ml-100k, ml-1m, amazon or synthetic. Each way in starts with an empty cache.
"""

import json
import sys
import tempfile
from pathlib import Path

import attrs
import numpy as np
import plain_versions as plain
import synthetic
from pages import publish
from plain_versions import timed
from setting import SHARED
from watching import watch

import cfxkit
from cfxkit.data.prepare import prepare
from cfxkit.engine import guards
from cfxkit.engine.guards import load_model
from cfxkit.engine.reasons import make_slates
from cfxkit.engine.targets import TopItems
from cfxkit.pipeline.restoring import make_component
from cfxkit.pipeline.spec import CandidateSettings
from cfxkit.results.folder import open_data

USERS, PLAIN_USERS, EPOCHS, REASONED = 100, 4, 2, 5000
RETRAIN = {"groups": 2, "seeds": 2, "steps": 100}
SELECTOR = {"use": "causalx", "steps": 20}
IMPORTED = [
    "torch",
    "pandas",
    "bs4",
    "scipy.sparse",
    "matplotlib.figure",
    "implicit",
    "recbole.model.general_recommender",
]
ON_TEXT = ["sentence_transformers", "hdbscan"]
ON_NEUMF = {
    "accent": "accent",
    "fia": "fia",
    "pure-fia": "pure-fia",
    "verified": {"use": "verified", "budget": 0},
}
ON_WHAT_IF = {name: name for name in ("verified", "leave-one-out", "cosine", "lime-rs", "shap")}
BLIND = {name: {"use": name, "size": 3} for name in ("top-popular", "random")}
LXR = {"use": "lxr", "steps": 5}


def source(name):
    """The `[data]` table, and the file's separator and header row for pandas."""
    data = SHARED / "data"
    if name == "synthetic":
        return synthetic.write_log(10_000_000), ",", 0
    if name == "amazon":
        files = {
            key: str(data / "amazon-video-games-2018" / f"{key}.csv") for key in ("interactions", "items")
        }
        return files | {"columns": {"timestamp": "position"}}, ",", 0
    log, items, separator = {
        "ml-100k": ("u.data", "u.item", "\t"),
        "ml-1m": ("ratings.dat", "movies.dat", "::"),
    }[name]
    return {"interactions": str(data / name / log), "items": str(data / name / items)}, separator, None


def write_reasons(data, path):
    rows, words = np.random.default_rng(0).permutation(len(data.train.items))[:REASONED], synthetic.WORDS
    pairs = [(data.user_ids[data.train.users[row]], int(data.train.items[row])) for row in rows]
    given = [
        [f"Likes {words[item % 10]}", f"Wants {words[item // 10 % 10]} with {words[item % 7]}"]
        for _, item in pairs
    ]
    lines = (
        {"user": user, "item": data.item_ids[item], "reasons": own}
        for (user, item), own in zip(pairs, given, strict=True)
    )
    path.write_text("\n".join(map(json.dumps, lines)))
    return [sentence for own in given for sentence in own]


def pipelines(table, users, reasons):
    def methods(generators):
        return {name: {"generator": own} for name, own in generators.items()}

    shared = {"data": {"split": "leave-last", **table}, "users": {"ids": users}}
    neumf = shared | {"recommender": {"use": "neumf", "epochs": EPOCHS, "patience": 0}}
    what_if = methods(ON_WHAT_IF | BLIND | {"lxr": LXR}) | {
        "aligned": {"generator": "verified", "selector": "aligned"},
        "embedding": {"filters": ["embedding"], "generator": BLIND["random"]},
        "causalx": {"reasons": {"use": "file", "path": str(reasons)}, "selector": SELECTOR},
    }
    return [
        neumf | {"methods": methods({"accent": "accent"}), "evaluate": {"retrain": RETRAIN}},
        neumf | {"methods": methods(ON_NEUMF), "evaluate": {"verify": "refit"}},
        shared | {"recommender": "itemknn", "methods": what_if},
    ]


class Baselines:
    """By hand, on the models that the runs saved."""

    def __init__(self, run):
        self.data, saved = open_data(run), run.manifest["config"]["recommender"]
        self.recommender = make_component("recommender", saved)
        self.model = load_model(self.recommender, self.data, run.folder).unguarded
        self.users = [self.data.user_index[user] for user in run.manifest["config"]["users"]["ids"]]
        eligibility = cfxkit.Eligibility(self.data)
        targets = TopItems.of(self.model, eligibility, 20, np.array(self.users)).targets(1)
        self.queries = [target.query(20, eligibility) for target in targets if target.item is not None]
        # The users of middling length, so that a few of them stand for all without flattering cfxkit.
        self.few = sorted(self.queries, key=lambda query: len(query.history))[USERS // 2 :][:PLAIN_USERS]

    def per_user(self, work):
        work(self.few[0])
        return timed(lambda: [work(query) for query in self.few]) * USERS / PLAIN_USERS

    def ready(self, kind, table, model=None, **more):
        component = make_component(kind, table, on_offer=self.recommender.instance.offers)
        return component, component.bind(cfxkit.Context(self.data, model=model or self.model, **more))

    def generator(self, table, model=None):
        ready = self.ready("counterfactual-generator", table, model)
        return self.per_user(lambda query: guards.generate(*ready, [query]))

    def aligned(self):
        found = guards.generate(*self.ready("counterfactual-generator", "verified"), self.few)
        proposals = {query.user: [own] for query, own in zip(self.few, found, strict=True) if own.candidates}
        ready = self.ready("explanation-selector", "aligned", plain.OneEditAtATime(self.model))
        return self.per_user(
            lambda query: query.user in proposals and guards.select(*ready, [query], proposals[query.user])
        )

    def causalx(self, run):
        pool = cfxkit.ReasonPool.load(run.folder / run.manifest["reasons"]["causalx"]["file"])
        selector, context = self.ready("explanation-selector", SELECTOR, reasons=pool)
        context = attrs.evolve(context, fitted=selector.instance.fit(context))
        slates = make_slates(CandidateSettings(), self.users, self.model, cfxkit.Eligibility(self.data), 0)
        return self.per_user(lambda query: guards.choose(selector, context, [slates[query.user]]))


def features(runs, layout, mentions):
    """Rows of a label, the pipeline, its stage and method, and the baseline in words and in seconds."""
    neumf, knn = Baselines(runs[0]), Baselines(runs[2])
    data, options, edits = neumf.data, neumf.recommender.instance, plain.OneEditAtATime(knn.model)
    module, alone, black_box = (
        plain.NeuMF(data, options.batch_size_for(data)),
        "One user a call",
        "One edit a call",
    )
    step, accent = module.step(), neumf.per_user(lambda query: module.accent(query.user))
    epoch_steps = options.epoch_rows(data) / options.batch_size_for(data)
    yield "Loading", 0, "data", "", "pandas", plain.loading(*layout)
    yield f"NeuMF, {EPOCHS} epochs", 0, "train", "", "Plain torch", step * EPOCHS * epoch_steps
    yield (
        "Recommending",
        0,
        "recommend",
        "",
        "Plain torch",
        neumf.per_user(lambda query: module.recommend(query.user)),
    )
    for name in ("accent", "fia", "pure-fia"):
        yield f"`{name}`", int(name != "accent"), "generate", name, "Plain torch", accent
    yield "`verified`, by refit", 1, "generate", "verified", alone, neumf.generator(ON_NEUMF["verified"])
    for name in ON_WHAT_IF:
        yield f"`{name}`", 2, "generate", name, black_box, knn.generator(name, edits)
    for name, table in BLIND.items():
        yield f"`{name}`", 2, "generate", name, alone, knn.generator(table)
    yield f"`lxr`, {LXR['steps']} steps", 2, "generate", "lxr", "None", None
    yield (
        "Verifying by retraining",
        0,
        "verify",
        "accent",
        "Plain torch",
        step * 2 * np.prod(list(RETRAIN.values())),
    )
    refit = neumf.per_user(
        lambda own: [neumf.model.refit(np.array([own.user]), [own.history[:size]]) for size in (0, 1, 1)]
    )
    yield "Verifying by refit", 1, "verify", "fia", alone, refit
    exact = knn.per_user(
        lambda own: edits.what_if(own.history, np.arange(len(own.history)) >= np.c_[[0, 1, 1]])
    )
    yield "Verifying exactly", 2, "verify", "verified", black_box, exact
    titles = knn.per_user(
        lambda own: plain.embedding_filter([data.describe(item, 60) for item in own.history])
    )
    yield "`embedding` filter", 2, "filter", "embedding", "sentence-transformers", titles
    yield "Clustering", 2, "reasons", "causalx", "sentence-transformers, hdbscan", plain.clustering(mentions)
    yield "Selecting, `aligned`", 2, "select", "aligned", black_box, knn.aligned()
    yield "Selecting, `causalx`", 2, "select", "causalx", alone, knn.causalx(runs[2])
    yield "Metrics", 2, "metrics", "", "SciPy", plain.metrics(runs[2])
    yield "Report", 2, "report", "", "pandas, matplotlib", plain.report(runs[2])


def measure(name):
    table, separator, header = source(name)
    data = prepare(make_component("dataset", {"use": "table", "split": "leave-last", **table}).instance)
    users = (
        np.random.default_rng(0)
        .choice(np.array(data.user_ids)[data.test.lengths > 0], USERS, replace=False)
        .tolist()
    )
    with tempfile.TemporaryDirectory() as by_command, tempfile.TemporaryDirectory() as by_api:
        mentions = write_reasons(data, reasons := Path(by_command, "reasons.jsonl"))
        every = pipelines(table, users, reasons)
        commands = [watch(own, by_command) for own in every]
        calls = [watch(own, by_api, imported=IMPORTED + ON_TEXT * (own is every[2])) for own in every]
        rows, runs = [], [own.run for own in commands]
        for label, at, stage, method, words, baseline in features(
            runs, (table["interactions"], separator, header), mentions
        ):
            cli, api = (own[at].stages[stage, method] for own in (commands, calls))
            against = (
                [f"{baseline:.2g}" if baseline < 100 else f"{baseline:.0f}", f"{baseline / api:.1f}"]
                if baseline
                else ["", ""]
            )
            rows.append(
                [
                    label,
                    f"{cli:.3g}",
                    f"{api:.3g}",
                    f"{commands[at].gigabytes[stage, method]:.1f}",
                    words,
                    *against,
                ]
            )
    whole = [f"{sum(own.seconds for own in way):.0f}" for way in (commands, calls)]
    return [
        *rows,
        ["All three runs", *whole, f"{max(max(own.gigabytes.values()) for own in commands):.1f}", "", "", ""],
    ]


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["ml-100k", "ml-1m", "amazon", "synthetic"]:
        publish(
            "speed", chosen, ["Feature", "CLI, s", "API, s", "GB", "Baseline", "s", "Ratio"], measure(chosen)
        )
