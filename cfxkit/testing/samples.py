"""Small, seeded data, and what a component needs in order to be called by hand."""

from typing import Any

import attrs
import numpy as np
import pandas as pd

from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import Query
from cfxkit.data.dataset import Dataset
from cfxkit.data.prepare import checked_log, prepare_log
from cfxkit.data.source import DataSource, Log
from cfxkit.engine.preparation import fit_model
from cfxkit.llm.embedder import DEFAULT_EMBEDDER
from cfxkit.models.ranking import Rankings
from cfxkit.pipeline.restoring import make_component

TOPICS = ("pirates", "cooking", "astronomy")
_EMBEDDER_WIDTH = 384
_TRAITS = ("short books", "long books", "old books", "new books", "funny books")


def small_log(users: int = 60, items: int = 45, seed: int = 0) -> pd.DataFrame:
    """Users of three tastes, who mostly pick items of their own taste and rate those higher."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        liked = np.arange(items) % 3 == user % 3
        chances = np.where(liked, 12.0, 1.0) / (np.arange(items) + 8)
        for time, item in enumerate(rng.choice(items, rng.integers(6, 16), False, chances / chances.sum())):
            rows.append((f"u{user}", f"i{item}", rng.integers(1, 3) + 3 * liked[item], time))
    return pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])


def small_items(items: int = 45) -> pd.DataFrame:
    """Titles and descriptions that give away the tastes of `small_log`."""
    rows = [(f"i{item}", f"Volume {item}", f"A book about {TOPICS[item % 3]}.") for item in range(items)]
    return pd.DataFrame(rows, columns=["item", "title", "description"])


class _Options(DataSource):
    def read(self) -> Log:
        raise NotImplementedError("the log is given")


def small_data(log: pd.DataFrame | None = None, items: pd.DataFrame | None = None, **options: Any) -> Dataset:
    """A log with the columns `user` and `item`, prepared as `[data]` would with these `options`.

    The default is `small_log` with reviews, one user who has a single item, and `small_items`, with each
    user's last two items held out.
    """
    if log is None:
        lone = pd.DataFrame({"user": ["u"], "item": ["i0"], "rating": [5], "timestamp": [0]})
        log, items = (
            pd.concat([small_log(), lone], ignore_index=True).assign(review="I liked it."),
            small_items(),
        )
        options = {"split": "leave-last", **options}
    return prepare_log(checked_log(Log(log, items)), _Options(**options))


def small_context(recommender: Any = "ease", data: Dataset | None = None) -> Context:
    """With a recommender, as a pipeline names one, trained on `data`. All that it offers is granted."""
    component, context = make_component("recommender", recommender), Context(data or small_data())
    return attrs.evolve(
        context, model=fit_model(component, context), granted=frozenset(component.instance.offers)
    )


def small_queries(context: Context, depth: int = 5) -> list[Query]:
    """For a `small_context`: a query for each user who has anything left to be recommended."""
    data = context.data
    users = np.flatnonzero(data.train.lengths < data.n_items)
    rankings = Rankings.of(model_of(context), data, max(depth, 1), np.arange(data.n_users))
    return [Query.whole(user, data, *rankings.top(user, depth)) for user in users.tolist()]


def model_of(context: Context) -> Any:
    return context._model


def small_pool(data: Dataset) -> ReasonPool:
    """Two reasons for each training interaction, with vectors that need no embedder."""
    sentences = [f"Likes {thing}" for thing in (*TOPICS, *_TRAITS)]
    said = np.column_stack([data.train.items % len(TOPICS), len(TOPICS) + data.train.items % len(_TRAITS)])
    each, rows = np.arange(len(sentences)), np.arange(len(said)).repeat(2)
    vectors = np.eye(len(sentences), _EMBEDDER_WIDTH, dtype=np.float32)
    return ReasonPool(sentences, DEFAULT_EMBEDDER, 0, rows, said.ravel(), each, each, vectors)
