"""What NeuMF's final refit does for short explanations: python benchmarks/steadiness.py DATA [OPTIONS]

Each arm is a model and a way to retrain it, in which `verified` searches and is then checked:
  plain     no refit, in training or in retraining
  refitted  the default: both end with the refit
  model     the refitted model, retrained without the refit, which shows the model's share of the gain
  check     the plain model, retrained with the refit, which shows the check's share
"""

import argparse
import tempfile
import time
from pathlib import Path

import attrs
import numpy as np
import setting

from cfxkit import MODEL_FILE, Context, Retraining, SampledRanking
from cfxkit_recbole.neumf import NeuMF

# Whether the model, and whether its retrainings, end with the refit.
ARMS = {"plain": (False, False), "refitted": (True, True), "model": (True, False), "check": (False, True)}
RATES = ("found_rate", "size", "true_rate", "placebo_rate", "caused_rate")
PLACEBO_SEEDS = 3


def timed(work, *arguments):
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - start


def train(data, seed, final_refit):
    model, seconds = timed(NeuMF(final_refit=final_refit).fit, Context(data, seed))
    ranking = SampledRanking(data.test, [data.train, data.validation], data.n_items, seed)
    ndcg = ranking.measure(model.score_items)["ndcg@10"].mean()
    print(f"training, refitted={model.refitted}: {seconds:.1f} CPU s, nDCG@10 {ndcg:.4f}", flush=True)
    return model


def first_items(models, users, data):
    scores = sum(model.score(users) for model in models)
    rows, owners = data.train.rows(users)
    scores[owners, data.train.items[rows]] = -np.inf
    return scores.argmax(1)


def placebo(model, users, seed):
    """The share of first items that survive retraining on the same data, and one retraining's CPU seconds."""
    seeds = np.random.default_rng(seed).integers(2**31, size=PLACEBO_SEEDS).tolist()
    plans = [Retraining(number, np.empty(0, np.int64), "cpu") for number in seeds]
    weights, seconds = timed(model.retrained_weights, plans, None, True)
    copies = list(map(model.with_weights, weights, plans))
    survives = first_items([model], users, model.data) == first_items(copies, users, model.data)
    return survives.mean(), seconds / len(plans)


def explain(name, model, users, seed):
    """The metrics of `verified` with at most five items."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        overrides = {
            "seed": seed,
            "recommender.weights": str(Path(folder) / MODEL_FILE),
            "users": {"ids": [model.data.user_ids[user] for user in users]},
            "methods": {"verified": {"generator": {"use": "verified", "max_size": 5}}},
            "evaluate": {"retrain": {"random_control": False}},
        }
        table = setting.run(name, overrides).frame("metrics")
    return table.query("method == 'verified' and cohort == 'all'").set_index("metric")["value"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", choices=setting.PIPELINES)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--users", type=int, help="explain a random sample of this many users")
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=list(ARMS))
    options = parser.parse_args()

    data = setting.load(options.data)[1].data
    users = np.sort(np.random.default_rng(options.seed).permutation(data.n_users)[: options.users])
    print(f"{options.data}, seed {options.seed}, {len(users)} users")
    # The first training would otherwise pay for importing RecBole.
    NeuMF(epochs=1, patience=0).fit(Context(data))
    plain = train(data, options.seed, final_refit=False)
    refitted = train(data, options.seed, final_refit=True) if NeuMF().can_refit(data) else plain
    for arm in options.arms:
        in_training, in_retraining = ARMS[arm]
        if arm != "plain" and not refitted.refitted:
            print(f"{arm}: training does not end with a refit on this data")
            continue
        model = attrs.evolve(refitted if in_training else plain, refitted=in_retraining)
        survives, seconds = placebo(model, users, options.seed)
        metrics = explain(options.data, model, users, options.seed)
        rates = ", ".join(f"{rate} {metrics[rate]:.3f}" for rate in RATES)
        print(
            f"{arm}: {rates}; first item survives {survives:.3f}; retraining {seconds:.2f} CPU s", flush=True
        )


if __name__ == "__main__":
    main()
