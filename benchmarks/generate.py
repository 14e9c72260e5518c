"""Recommending and ACCENT against a per-user NumPy version: python benchmarks/generate.py

Both start from the oracle model's weights, and both score every item for each of its 452 users.
"""

import os
import tempfile

import numpy as np
import torch
from setting import PIPELINES, median_seconds, trained
from threadpoolctl import threadpool_limits

import cfxkit

REPEATS = 15


class PerUserAccent:
    """The closed form, one user at a time. It shares each item's block between users, as cfxkit does."""

    def __init__(self, model):
        network, self.data, self.decay = model.network, model.data, model.objective.decay
        self.users, self.items = network.user_vectors.numpy(), network.item_vectors.numpy()
        self.weights = [weight.numpy() for weight in network.weights]
        self.biases = [bias.numpy() for bias in network.biases]
        self.gmf, self.item_blocks = network.gmf.numpy(), {}

    def forward(self, users, items):
        d = len(self.gmf)
        users, items = np.broadcast_arrays(users, items)
        hidden, gates = np.hstack([users[:, d:], items[:, d:]]), []
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            hidden = np.maximum(hidden @ weight.T + bias, 0)
            gates.append(hidden)
        return (users[:, :d] * items[:, :d]) @ self.gmf + hidden @ self.weights[-1][0] + self.biases[
            -1
        ], gates

    def gradients(self, users, items):
        d = len(self.gmf)
        users, items = np.broadcast_arrays(users, items)
        scores, gates = self.forward(users, items)
        back = self.weights[-1]
        for weight, gate in zip(self.weights[-2::-1], gates[::-1], strict=True):
            back = (back * (gate > 0)) @ weight
        by_user = np.hstack([items[:, :d] * self.gmf, back[:, :d]])
        return scores, by_user, np.hstack([users[:, :d] * self.gmf, back[:, d:]])

    def item_block(self, item):
        if item not in self.item_blocks:
            rows = self.gradients(self.users[self.data.train_by_item.of(item)], self.items[item])[2]
            self.item_blocks[item] = rows.T @ rows
        return self.item_blocks[item]

    def explain(self, user, k=5):
        train, vector = self.data.train, self.users[user]
        history, ratings = train.of(user), train.ratings[train.offsets[user] : train.offsets[user + 1]]
        scores = self.forward(vector, self.items)[0]
        scores[history] = -np.inf
        top = np.argpartition(-scores, k)[:k]
        top = top[np.argsort(-scores[top])]
        predicted, rows, _ = self.gradients(vector, self.items[history])
        _, by_user, by_item = self.gradients(vector, self.items[top])
        user_block, ridge = rows.T @ rows, (self.decay + 1e-6) * np.eye(len(vector))
        influence = []
        for rank, item in enumerate(top):
            n = len(history) + self.data.item_counts[item]
            v_user = np.linalg.solve(2 * user_block / n + ridge, by_user[rank])
            v_item = np.linalg.solve(2 * self.item_block(item) / n + ridge, by_item[rank])
            shrinkage = self.decay * (vector @ v_user + self.items[item] @ v_item)
            influence.append(-(2 * (predicted - ratings) * (rows @ v_user) + shrinkage) / n)
        options = []
        for rank in range(1, k):
            gains = influence[0] - influence[rank]
            order = np.argsort(-gains)
            leads = gains[order].cumsum() - (scores[top[0]] - scores[top[rank]])
            if leads.max() > 0:
                last = np.argmax(leads > 0)
                options.append((last, -leads[last], set(history[order[: last + 1]].tolist())))
        return min(options, key=lambda option: option[:2])[2] if options else set()


def main():
    model = trained("oracle")
    data, results, stage_seconds = model.data, {}, []
    # As cfxkit does for itself: the oracle's dead GMF tower is full of denormal numbers.
    torch.set_flush_denormal(True)

    def numpy_version():
        baseline = PerUserAccent(model)
        results["numpy"] = [baseline.explain(user) for user in range(data.n_users)]

    def cfxkit_version():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CFXKIT_CACHE"] = folder
            run = cfxkit.run(PIPELINES["oracle"][0], out=f"{folder}/run")
        stage_seconds.append(
            sum(own["seconds"] for own in run.manifest["stages"] if own["name"] in ("recommend", "generate"))
        )
        results["cfxkit"] = [set(map(data.item_ids.index, row.removed)) for row in run.explanations]

    for threads in (torch.get_num_threads(), 1):
        torch.set_num_threads(threads)
        with threadpool_limits(threads, "blas"):
            baseline = median_seconds({"numpy": numpy_version, "cfxkit": cfxkit_version}, REPEATS)["numpy"]
        stage = np.median(stage_seconds[-REPEATS:])
        print(
            f"{threads} threads: NumPy {1e3 * baseline / data.n_users:.3f} ms a user, "
            f"cfxkit {1e3 * stage / data.n_users:.3f} ms: {baseline / stage:.1f} times as fast"
        )
    same = sum(ours == theirs for ours, theirs in zip(results["cfxkit"], results["numpy"], strict=True))
    print(f"Same set for {same} of {data.n_users} users")


if __name__ == "__main__":
    main()
