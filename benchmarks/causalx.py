"""CausalX on its authors' data and reasons: python benchmarks/causalx.py DATA [--llm USERS]"""

import argparse

import numpy as np
import pandas as pd
import setting
from scipy import sparse

from cfxkit.results.statistics import Resampler

NETWORK_ONLY = dict.fromkeys(("recommender_weight", "neighbour_weight", "content_weight"), 0)
BETAS = (0, 1, 3, 5, 10)
EASE_PENALTIES = (10, 30, 100, 300, 1000)
SHOWN = ["hit@1", "hit@2", "recall@2", "ndcg@2", "recall@2_popular", "recall@2_tail"]
SHOWN += ["commonness", "variety", "distinctness", "rank_shift"]


def selectors(name):
    authors = {"beta": 5 if name == "movies" else 1}
    return {f"beta {beta}": {"beta": beta} for beta in BETAS} | {
        "no guidance": NETWORK_ONLY,
        "paper": {"variant": "paper", **authors},
        "paper, beta 0": {"variant": "paper", "beta": 0},
    }


def ease_hits(data, rows):
    """Hit@1 by user on the same candidates, with the penalty that is best on those very users."""
    seen = sparse.csr_array(
        (np.ones(len(data.train.items)), data.train.items, data.train.offsets), (data.n_users, data.n_items)
    )
    hits = []
    for penalty in EASE_PENALTIES:
        inverse = np.linalg.inv((seen.T @ seen).toarray() + penalty * np.eye(data.n_items))
        scores = seen @ (np.eye(data.n_items) - inverse / np.diag(inverse))
        firsts = [
            max(row.candidates, key=lambda item: scores[data.user_index[row.user], data.item_index[item]])
            for row in rows
        ]
        hits.append(
            np.array([first in row.positives for first, row in zip(firsts, rows, strict=True)], float)
        )
    return max(hits, key=np.mean)


def show(run, metrics):
    table = run.frame("metrics").query("cohort == 'all'")
    wide = table[table.metric.isin(metrics)].pivot_table("value", "method", "metric", sort=False)
    first = table.query("metric == 'hit@1'").set_index("method")[["low", "high", "n"]]
    print(pd.concat([first, wide], axis=1).to_string(float_format="{:.4f}".format))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=("books", "cds", "movies"))
    parser.add_argument(
        "--llm", type=int, metavar="USERS", help="the local model's rankers on a sample instead"
    )
    options = parser.parse_args()
    folder = setting.PIPELINES[options.data][1]["data.items"].rpartition("/")[0]
    reasons = {"reasons": {"use": "file", "path": f"{folder}/openai_reasons.jsonl"}}
    data = setting.load(options.data, {"methods": {"m": reasons}})[1].data

    if options.llm:
        ranker = {"use": "llm", "description_words": 0}
        methods = {
            "similarity": reasons,
            "llm": reasons | {"ranker": ranker},
            "llm, no reasons": {"ranker": ranker},
            "llm, chain of thought": {"ranker": ranker | {"chain_of_thought": True}},
        }
        users = np.random.default_rng(0).permutation(np.flatnonzero(data.test.lengths))[: options.llm]
        changes = {"users.ids": [data.user_ids[user] for user in users], "evaluate.metrics": ["llm_support"]}
        run = setting.run(options.data, {"methods": methods, **changes}, progress=True)
        show(run, ["found_rate", *SHOWN[:4], "llm_support"])
        return

    methods = {
        name: reasons | {"selector": {"use": "causalx", **own}}
        for name, own in selectors(options.data).items()
    }
    methods["random"] = reasons | {"selector": "random"}
    run = setting.run(options.data, {"methods": methods, "evaluate.baseline": "beta 3"})
    show(run, SHOWN)
    print(
        run.frame("comparisons")
        .query("metric == 'hit@1'")[["method", "difference", "p"]]
        .to_string(index=False)
    )
    rows = [row for row in run.explanations if row.method == "beta 3"]
    print(
        "EASE hit@1: {:.4f} ({:.4f} to {:.4f})".format(*Resampler(0).interval(ease_hits(data, rows)[:, None]))
    )
    print(run.manifest["reasons"]["random"])
    times = {
        stage["method"]: stage["seconds"] for stage in run.manifest["stages"] if stage["name"] == "select"
    }
    print(
        "Selection, ms a user:",
        {name: round(1000 * times[name] / len(rows), 2) for name in ("beta 3", "paper")},
    )


if __name__ == "__main__":
    main()
