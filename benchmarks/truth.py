"""How true, how small and how well fitted explanations are: python benchmarks/truth.py DATA [OPTIONS]"""

import argparse
from functools import cache

import numpy as np
import setting
from attrs import frozen
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import cfxkit

METHODS = {
    "accent": {"generator": "accent"},
    "verified": {"generator": "verified"},
    "aligned": {"generator": "verified", "selector": "aligned"},
}
EQUAL_SIZE = {
    "aligned, no slack": {"generator": "verified", "selector": {"use": "aligned", "slack": 0}},
    "random, as large": {"generator": {"use": "random", "size_from": "aligned"}},
}
OVERALL = ("found_rate", "size", "caused_rate", "true_rate", "top1_rate", "placebo_rate", "random_rate")


@cache
def item_features(data, kind):
    if kind == "genres":
        return normalize(CountVectorizer().fit_transform(data.descriptions))
    return normalize(sparse.csr_array((np.ones(len(data.train.items)), (data.train.items, data.train.users))))


@frozen
class Likeness:
    """The mean cosine between a set's items and the rest of the history, by genres or by shared users."""

    kind: str

    def per_user(self, outcomes, context):
        features, values = item_features(context.data, self.kind), []
        for outcome in outcomes:
            history, removed = context.data.train.of(outcome.user), list(outcome.chosen.removed)
            rest = np.setdiff1d(history, removed) if len(removed) < len(history) else history
            values.append(np.vdot(*(np.asarray(features[items].mean(0)) for items in (removed, rest))))
        return np.array(values)


class Plugin:
    @cfxkit.hookimpl
    def cfxkit_bias_metrics(self):
        return {"genres": Likeness, "audience": Likeness}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=setting.PIPELINES)
    parser.add_argument("--reference", action="store_true", help="5,000 steps and no averaging")
    parser.add_argument("--equal-size", action="store_true", help="add methods whose sets are equally large")
    parser.add_argument("--random-control", action="store_true")
    options = parser.parse_args()

    likenesses = ["audience"] if options.data == "oracle" else ["audience", "genres"]
    methods = METHODS | (EQUAL_SIZE if options.equal_size else {})
    overrides = {
        "methods": methods,
        "users": {"cohorts": ["niche", "blockbuster"], "others": True},
        "evaluate": {
            "metrics": ["epd", "pjs", *({"use": kind, "kind": kind} for kind in likenesses)],
            "retrain": {"random_control": options.random_control}
            | (setting.REFERENCE_PROTOCOL if options.reference else {}),
        },
    }
    if options.data == "ml-1m":
        overrides["data.item_columns"] = {"item": 0, "title": 1, "description": 2}
    run = setting.run(options.data, overrides, plugins=[Plugin()], progress=True)

    table = run.frame("metrics").query("method in @methods")
    overall = table.query("cohort == 'all' and (metric in @OVERALL or metric in @likenesses)")
    cohorts = table.query("cohort != 'all' and metric in ['epd', 'pjs', 'size', 'found_rate', 'caused_rate']")
    for rows in (overall, cohorts):
        print(
            rows.pivot_table("value", ["cohort", "metric"], "method", sort=False).to_string(
                float_format="{:.4g}".format
            )
        )
    print(table.query("cohort == 'all' and metric == 'caused_rate'").to_string(index=False))
    print(
        run.frame("comparisons").query("cohort == 'all' and metric == 'caused_rate'").to_string(index=False)
    )


if __name__ == "__main__":
    main()
