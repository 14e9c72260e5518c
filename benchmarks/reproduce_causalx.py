"""The tables of the CausalX paper: python benchmarks/reproduce_causalx.py [PART...]

ranking  Tables 3, 6 and 7 on all users, without an LLM
llm      the LLM rows of Table 3, and Table 4, on a sample
swap     Table 8 on a sample of CDs
"""

import sys

import numpy as np
import setting
from pages import publish

PAGE = "reproduction-causalx"
DATA = ("movies", "cds", "books")
TITLES = ("Movies", "CDs", "Books")
USERS, OWN_REASONS = 30, 200
SMALL, DEFAULT, LARGE = (f"local/HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
RANKER = {"use": "llm", "description_words": 0}
BASELINES = {
    "SimpleX": {"use": "recbole", "model": "SimpleX"},
    "LightGCN": {"use": "recbole", "model": "LightGCN", "settings": {"learning_rate": 0.01}},
    "EASE": {"use": "ease"},
}
TOP = ["hit@1", "hit@2", "recall@2", "ndcg@2"]
GROUPS = [f"{metric}@2_{group}" for group in ("popular", "tail") for metric in ("recall", "ndcg")]

# As published: movies, CDs and books in turn, each with the table's metrics.
TABLE_3 = {
    "NCF": ".328 .479 .357 .342 | .301 .444 .354 .311 | .253 .470 .325 .301",
    "SimpleX": ".340 .539 .352 .347 | .320 .421 .376 .320 | .255 .460 .342 .303",
    "LightGCN": ".322 .551 .352 .341 | .280 .486 .324 .312 | .262 .444 .320 .305",
    "LLM": ".237 .328 .192 .200 | .204 .324 .280 .251 | .267 .412 .294 .285",
    "CoT": ".257 .401 .243 .243 | .229 .371 .315 .275 | .281 .424 .305 .299",
    "CausalX": ".363 .541 .347 .347 | .260 .376 .323 .299 | .309 .448 .329 .314",
}
TABLE_4 = {"CausalX": ".766 | .685 | .717"}
TABLE_6 = {
    "CausalX": ".353 .370 .267 .177 | .432 .376 .265 .229 | .443 .399 .300 .265",
    "No debiasing": ".253 .251 .223 .151 | .322 .286 .250 .214 | .406 .370 .276 .242",
}
TABLE_7 = {
    "CausalX": ".333 .330 | .323 .299 | .329 .314",
    "No debiasing": ".253 .251 | .315 .280 | .309 .302",
    "Random reasons": ".193 .195 | .155 .139 | .143 .122",
}
TABLE_8_CDS = {
    "Llama2-7B": ".129 .107 | .236 .215 | .274 .246",
    "Llama2-13B": ".131 .116 | .270 .243 | .305 .252",
}


def ready_made(name):
    folder = setting.PIPELINES[name][1]["data.items"].rpartition("/")[0]
    return {"reasons": {"use": "file", "path": f"{folder}/openai_reasons.jsonl"}}


def figures(run, method, metrics):
    values = (run.metric(method, metric).value for metric in metrics)
    return " ".join("-" if value is None else f"{value:.3f}".replace("0.", ".", 1) for value in values)


def beside(results, metrics, published):
    """`results` has, by row, each data set's run and its name for the method."""
    rows = []
    for label, runs in results.items():
        rows.append([label, *(figures(run, method, metrics) for run, method in runs)])
        if label in published:
            rows.append(["*published*", *(f"*{cell}*" for cell in published[label].split(" | "))])
    return rows


def on_sample(name, methods, changes):
    data = setting.load(name, {"methods": methods})[1].data
    users = np.random.default_rng(0).permutation(np.flatnonzero(data.test.lengths))[:USERS]
    ids = {"users.ids": [data.user_ids[user] for user in users]}
    return setting.run(name, {"methods": methods} | ids | changes, progress=True)


def ranking():
    results = {}
    for name in DATA:
        reasons = ready_made(name)
        random = reasons | {"selector": "random"}
        methods = {
            "CausalX": reasons,
            "No debiasing": reasons | {"selector": {"use": "causalx", "beta": 0}},
            "As printed": reasons
            | {"selector": {"use": "causalx", "variant": "paper", "beta": 5 if name == "movies" else 1}},
            "Random reasons": random,
        }
        run = setting.run(name, {"methods": methods}, progress=True)
        own = {"Popularity": (run, "model:popularity"), "NCF": (run, "model:neumf")}
        for label, recommender in BASELINES.items():
            other = setting.run(name, {"methods": {"m": random}, "recommender": recommender}, progress=True)
            own[label] = other, f"model:{recommender['use']}"
        for label, result in (own | {method: (run, method) for method in methods}).items():
            results.setdefault(label, []).append(result)
    for table, metrics, published, labels in (
        ("table-3", TOP, TABLE_3, ["Popularity", "NCF", *BASELINES, "CausalX", "As printed"]),
        ("table-6", GROUPS, TABLE_6, ["NCF", "CausalX", "No debiasing"]),
        ("table-7", TOP[2:], TABLE_7, list(TABLE_7)),
    ):
        chosen = {label: results[label] for label in labels}
        publish(PAGE, table, ["Method", *TITLES], beside(chosen, metrics, published))


def llm():
    ranked, judged = {}, {}
    for name in DATA:
        reasons = ready_made(name)
        methods = {
            "LLM": {"ranker": RANKER},
            "CoT": {"ranker": RANKER | {"chain_of_thought": True}},
            "CausalX": reasons | {"ranker": RANKER},
            "CausalX, `similarity`": reasons,
            "Random reasons, `similarity`": reasons | {"selector": "random"},
        }
        run = on_sample(name, methods, {"evaluate.metrics": ["llm_support"]})
        for method in methods:
            ranked.setdefault(method, []).append((run, method))
            if "reasons" in methods[method]:
                judged.setdefault(method, []).append((run, method))
    publish(PAGE, "table-3-llm", ["Method", *TITLES], beside(ranked, TOP, TABLE_3))

    reasons = ready_made("cds")
    methods = {
        "CausalX, `similarity`": reasons,
        "Random reasons, `similarity`": reasons | {"selector": "random"},
    }
    larger = on_sample("cds", methods, {"evaluate.metrics": ["llm_support"], "llm.model": LARGE})
    rows = [
        [*row, figures(larger, row[0], ["llm_support"]) if row[0] in methods else ""]
        for row in beside(judged, ["llm_support"], TABLE_4)
    ]
    publish(PAGE, "table-4", ["Method", *TITLES, "CDs, judged by SmolLM2-1.7B"], rows)


def swap():
    own = {"use": "llm", "sample": OWN_REASONS, "history": 2, "description_words": 0, "smallest_cluster": 2}
    methods = {
        "Alone": {"ranker": RANKER},
        "With its own reasons": {"reasons": own, "ranker": RANKER},
        "With ready-made reasons": ready_made("cds") | {"ranker": RANKER},
    }
    rows = []
    for model in (SMALL, DEFAULT):
        run = on_sample("cds", methods, {"llm.model": model})
        label = model.rpartition("/")[2].removesuffix("-Instruct")
        rows.append([label, *(figures(run, method, TOP[2:]) for method in methods)])
    rows += [
        [f"*{text}*" for text in (f"{name}, published", *cells.split(" | "))]
        for name, cells in TABLE_8_CDS.items()
    ]
    publish(PAGE, "table-8", ["LLM", *methods], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["ranking", "llm", "swap"]:
        {"ranking": ranking, "llm": llm, "swap": swap}[part]()
