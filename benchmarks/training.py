"""Time to accuracy of cfxkit's NeuMF against RecBole's own Trainer: python benchmarks/training.py [DATA]

Both train the same network on the same split, and one function measures both. The Trainer is charged only
for the training passes up to its best validation epoch. cfxkit is charged for its validation too.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from setting import load

from cfxkit import SampledRanking
from cfxkit_recbole.neumf import fitting
from cfxkit_recbole.neumf.model import NeuMFModel


def recbole_epochs(data, options, settings, folder):
    """After each of the Trainer's epochs, its seconds so far and a scoring function."""
    np.float_, np.complex_, np.unicode_ = np.float64, np.complex128, np.str_  # RecBole's Config needs NumPy 1
    sys.argv[1:] = []
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.model.general_recommender.neumf import NeuMF
    from recbole.trainer import Trainer
    from recbole.utils import init_seed

    Path(folder, "log").mkdir()
    for split in ("train", "validation", "test"):
        rows = getattr(data, split)
        table = pd.DataFrame({"user_id:token": rows.users, "item_id:token": rows.items})
        table.to_csv(Path(folder, "log", f"log.{split}.inter"), sep="\t", index=False)
    config = Config(
        NeuMF,
        "log",
        config_dict={
            "data_path": folder,
            "benchmark_filename": ["train", "validation", "test"],
            "load_col": {"inter": ["user_id", "item_id"]},
            "mf_embedding_size": options.embedding,
            "mlp_embedding_size": options.embedding,
            "mlp_hidden_size": list(options.hidden),
            "dropout_prob": 0.0,
            "train_neg_sample_args": {"distribution": "uniform", "sample_num": options.negatives},
            "show_progress": False,
            **settings,
        },
    )
    init_seed(0, reproducibility=True)
    dataset = create_dataset(config)
    loader = data_preparation(config, dataset)[0]
    model = NeuMF(config, loader.dataset)
    trainer = Trainer(config, model)
    user_rows = dataset.token2id("user_id", [str(user) for user in range(data.n_users)])
    item_rows = dataset.token2id("item_id", [str(item) for item in range(data.n_items)])

    @torch.no_grad()
    def score_items(users, items):
        rows = torch.from_numpy(user_rows[users])[:, None].expand(items.shape)
        return model(rows, torch.from_numpy(item_rows[items])).numpy()

    seconds = 0
    for epoch in range(options.epochs):
        start = time.perf_counter()
        trainer._train_epoch(loader, epoch)
        seconds += time.perf_counter() - start
        yield seconds, score_items


def cfxkit_epochs(options, context):
    """A whole default fit: its seconds, its model, and each epoch's seconds so far and network."""
    epochs = []
    train_epochs = fitting.train_epochs

    def recorded(*arguments):
        for steps, network in train_epochs(*arguments):
            epochs.append((time.perf_counter() - start, network))
            yield steps, network

    fitting.train_epochs = recorded
    start = time.perf_counter()
    model = options.fit(context)
    return time.perf_counter() - start, model, epochs


def main(name):
    pipeline, context = load(name)
    data = context.data
    options = pipeline.recommender.instance
    validation = SampledRanking(data.validation, [data.train], data.n_items, seed=1)
    test = SampledRanking(data.test, [data.train, data.validation], data.n_items, seed=2)

    def ndcg(task, score_items):
        return task.measure(score_items)["ndcg@10"].mean()

    import recbole.model.general_recommender  # noqa: F401  (neither side pays for imports)

    seconds, model, epochs = cfxkit_epochs(options, context)
    curve = [(at, ndcg(test, NeuMFModel.of(network, options, data).score_items)) for at, network in epochs]
    print(f"cfxkit: {len(epochs)} epochs, {seconds:.1f} s, test nDCG@10 {ndcg(test, model.score_items):.4f}")
    print("  by epoch:", ", ".join(f"{at:.0f} s {value:.4f}" for at, value in curve), flush=True)

    tuned = {
        "learning_rate": options.learning_rate,
        "train_batch_size": options.batch_size_for(data),
        "weight_decay": options.decay_for(data),
    }
    for label, settings in (("its own defaults", {}), ("cfxkit's settings", tuned)):
        best = (-1,)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for epoch, (spent, score_items) in enumerate(recbole_epochs(data, options, settings, folder), 1):
                best = max(best, (ndcg(validation, score_items), epoch, spent, ndcg(test, score_items)))
                if epoch - best[1] >= options.patience:
                    break
        _, best_epoch, needed, target = best
        print(f"Trainer with {label}: {epoch} epochs, {spent:.1f} s")
        print(f"  best epoch {best_epoch} after {needed:.1f} s, test nDCG@10 {target:.4f}")
        reached = next((at for at, value in curve if value >= target), None)
        verdict = f"after {reached:.1f} s: {needed / reached:.1f} times as fast" if reached else "never"
        print(f"  cfxkit reaches that {verdict}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "ml-1m")
