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
from cfxkit.engine.guards import fit_model
from cfxkit.engine.targets import Target, TopItems
from cfxkit.llm.embedder import DEFAULT_EMBEDDER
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


class _GivenLog(DataSource):
    """Only its options are used."""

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
    return prepare_log(checked_log(Log(log, items)), _GivenLog(**options))


def small_context(recommender: Any = "ease", data: Dataset | None = None) -> Context:
    """With a recommender, as a pipeline names one, trained on `data`. All that it offers is granted."""
    component = make_component("recommender", recommender)
    context = Context(data or small_data())
    return attrs.evolve(context, model=fit_model(component, context), granted=component.offers)


def small_queries(context: Context, depth: int = 5) -> list[Query]:
    """For a `small_context`: a query for the first item of each user who has one."""
    return [target.query(depth, context.eligibility) for target in small_targets(context, depth)]


def small_targets(context: Context, depth: int, top: int = 1) -> list[Target]:
    users = np.arange(context.data.n_users)
    listed = TopItems.of(model_of(context), context.eligibility, depth + top, users)
    return [target for target in listed.targets(top) if target.item is not None]


def model_of(context: Context) -> Any:
    return context._model


def small_pool(data: Dataset) -> ReasonPool:
    """Two reasons for each training interaction, with vectors that need no embedder."""
    sentences = [f"Likes {thing}" for thing in (*TOPICS, *_TRAITS)]
    said = np.column_stack([data.train.items % len(TOPICS), len(TOPICS) + data.train.items % len(_TRAITS)])
    each, rows = np.arange(len(sentences)), np.arange(len(said)).repeat(2)
    vectors = np.eye(len(sentences), _EMBEDDER_WIDTH, dtype=np.float32)
    return ReasonPool(sentences, DEFAULT_EMBEDDER, 0, rows, said.ravel(), each, each, vectors)
