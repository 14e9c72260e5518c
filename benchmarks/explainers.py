"""`verified` against the other explainers on ML-1M: python benchmarks/explainers.py MODEL [--sample USERS]"""

import argparse

import numpy as np
import pandas as pd
import setting

DATA = "ml-1m-what-if"
MODELS = {"ease": "ease", "multivae": {"use": "recbole", "model": "MultiVAE"}}
EXPLAINERS = ("verified", "accent", "leave-one-out", "cosine", "lime-rs", "shap", "lxr")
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--sample", type=int, default=300, help="users for the side-by-side comparison")
    options = parser.parse_args()
    model = {"recommender": MODELS[options.model]}

    everyone = {"methods": {"verified": {"generator": "verified"}}, "users": {}, "evaluate": {"metrics": []}}
    run = setting.run(DATA, model | everyone)
    print(run.metric(f"model:{run.manifest['config']['recommender']['use']}", "ndcg@10"))
    print("All users", summary(run).to_string(float_format="{:.4g}".format), sep="\n", flush=True)

    users = np.random.default_rng(0).choice(
        [row.user for row in run.explanations], options.sample, replace=False
    )
    methods = {name: {"generator": name} for name in EXPLAINERS}
    run = setting.run(
        DATA, model | {"methods": methods, "users": {"ids": users.tolist()}, "evaluate": {"metrics": METRICS}}
    )
    table, rows = summary(run), run.frame().query("holds == True")
    sizes = rows.assign(size=rows["removed"].map(len)).pivot(index="user", columns="method", values="size")
    table["smaller than verified"] = sizes.lt(sizes["verified"].fillna(np.inf), axis=0).sum()
    table["times slower"] = table["ms"] / table["ms"]["verified"]
    print(f"{options.sample} users", table.T.to_string(float_format="{:.3g}".format), sep="\n")


if __name__ == "__main__":
    main()
