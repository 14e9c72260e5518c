"""Each feature as one would first write it, on the usual libraries. Each function gives seconds.

Where the whole job would take too long, a part is timed and scaled up.
"""

import functools
import io
import time

import numpy as np
import pandas as pd
import torch
from hdbscan import HDBSCAN
from matplotlib.figure import Figure
from scipy import stats
from sentence_transformers import SentenceTransformer
from sklearn.decomposition import PCA

import cfxkit
from cfxkit.llm.embedder import DEFAULT_EMBEDDER
from cfxkit_recbole.compat import build_neumf

STEPS = 20


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def loading(path, separator, header):
    """pandas, told the layout, with IDs as text: order, merge repeats, number and split."""

    def load():
        frame = pd.read_csv(path, sep=separator[0], header=header, dtype={0: str, len(separator): str})
        frame = frame.iloc[:, :: len(separator)]
        user, item, *_, when = frame.columns
        frame = frame.sort_values(when, kind="stable").drop_duplicates([user, item], keep="last")
        frame = frame.assign(u=pd.factorize(frame[user])[0], i=pd.factorize(frame[item])[0])
        age = frame.groupby("u").cumcount(ascending=False).clip(upper=2)
        return [part.sort_values("u", kind="stable") for _, part in frame.groupby(age)]

    return timed(load)


class NeuMF:
    """RecBole's module with autograd."""

    def __init__(self, data, batch_rows):
        self.data = data
        self.module = build_neumf(data.n_users, data.n_items, 16, (16, 8), 0)
        self.positives = batch_rows // 5
        self.items = torch.arange(data.n_items) + 1

    def step(self):
        """Fused Adam at cfxkit's batch size, with negatives that are not even checked for being unseen."""
        optimiser = torch.optim.Adam(self.module.parameters(), 0.01, weight_decay=1e-6, fused=True)
        users, items = (torch.from_numpy(ids + 1) for ids in (self.data.train.users, self.data.train.items))
        labels = (torch.arange(5 * self.positives) < self.positives).float()

        def steps(count):
            for _ in range(count):
                rows = torch.randint(len(users), (self.positives,))
                batch = torch.cat([items[rows], torch.randint(self.data.n_items, (4 * self.positives,)) + 1])
                optimiser.zero_grad()
                logits = self.module(users[rows].repeat(5), batch)
                torch.nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()
                optimiser.step()

        steps(2)
        return timed(steps, STEPS) / STEPS

    @torch.no_grad()
    def recommend(self, user):
        scores = self.module(torch.full_like(self.items, user + 1), self.items)
        scores[self.data.train.of(user)] = -torch.inf
        return scores.topk(5)

    def accent(self, user):
        """One backward pass gives every item's derivatives, as each pair has a copy of the user's vector."""
        module = self.module
        history = self.data.train.of(user)
        top = self.recommend(user)
        gmf, mlp = (
            table.weight[user + 1].detach().repeat(len(self.items), 1).requires_grad_()
            for table in (module.user_mf_embedding, module.user_mlp_embedding)
        )
        hidden = module.mlp_layers(torch.cat([mlp, module.item_mlp_embedding(self.items)], 1))
        logits = module.predict_layer(torch.cat([gmf * module.item_mf_embedding(self.items), hidden], 1))[
            :, 0
        ]
        rows = torch.cat(torch.autograd.grad(logits.sum(), (gmf, mlp)), 1)
        p = logits.detach().sigmoid()
        share = torch.full_like(p, 4 / (len(p) - len(history))).index_fill(0, torch.from_numpy(history), 0)
        weights = (share * len(history)).index_fill(0, torch.from_numpy(history), 1)
        curvature = rows.T @ (rows * (weights * p * (1 - p))[:, None]) + 3 * torch.eye(rows.shape[1])
        gradients = (p[history, None] - 1) * rows[history] + (share * p) @ rows
        influence = -rows[top.indices] @ torch.linalg.solve(curvature, gradients.T)
        gains = (influence[0] - influence[1:]).sort(descending=True).values.cumsum(1)
        return (gains > (top.values[0] - top.values[1:])[:, None]).int().argmax(1)


class OneEditAtATime(cfxkit.Model):
    """A what-if model as a black box: no batches of edits, no shortcut for slopes, nothing remembered."""

    def __init__(self, model):
        self.model = model

    def what_if(self, history, kept):
        return np.vstack([self.model.score_histories([history[mask]]) for mask in kept])


@functools.cache
def embedder():
    return SentenceTransformer(DEFAULT_EMBEDDER, device="cpu")


def embedding_filter(titles):
    """For one user: embed the history, and take the mean again without each item."""
    vectors = embedder().encode(titles, normalize_embeddings=True)
    means = np.array([np.delete(vectors, at, 0).mean(0) for at in range(len(vectors))])
    return (means @ vectors.mean(0) / np.linalg.norm(means, axis=1)).argmin()


def clustering(mentions):
    """Embed every mention, repeats too, then PCA and HDBSCAN."""
    distinct, which = np.unique(mentions, return_inverse=True)
    vectors = embedder().encode(distinct.tolist())[which]
    part = mentions[:500]
    embedding = timed(embedder().encode, part) * len(mentions) / len(part)
    return embedding + timed(lambda: HDBSCAN(3).fit(PCA(20).fit_transform(vectors)))


def metrics(run):
    """SciPy's bootstrap for each interval and permutation test for each comparison, as if of plain means."""
    values = np.random.default_rng(0).random((2, run.manifest["data"]["explained_users"]))
    interval = timed(lambda: stats.bootstrap(values[:1], np.mean, n_resamples=1000, method="percentile"))

    def test():
        stats.permutation_test([values[0] - values[1]], np.mean, permutation_type="samples", n_resamples=1000)

    return interval * (len(run.metrics) + len(run.comparisons)) + timed(test) * len(run.comparisons)


def report(run):
    """pandas's HTML tables, and as many matplotlib figures with its automatic layout."""

    def write():
        for table in ("explanations", "metrics"):
            run.frame(table).to_html()
        for _ in range((run.folder / "report.html").read_text("utf-8").count("<figure>")):
            figure = Figure(layout="constrained")
            figure.subplots().boxplot(np.random.default_rng(0).random((100, 8)))
            figure.savefig(io.StringIO(), format="svg")

    return timed(write)
