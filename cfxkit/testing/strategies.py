"""Hypothesis strategies for logs, datasets and queries, which lean toward the awkward cases."""

from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd
from hypothesis import strategies as st

from cfxkit.components.records import Query
from cfxkit.data.dataset import Dataset
from cfxkit.testing.samples import small_data


@st.composite
def logs(draw: st.DrawFn, max_users: int = 8, max_items: int = 12) -> pd.DataFrame:
    """With users who have one item or all of them, repeated pairs and tied times."""
    row = st.tuples(
        st.integers(0, max_users - 1).map("u{}".format),
        st.integers(0, max_items - 1).map("i{}".format),
        st.integers(1, 5),
        st.integers(0, 20),
    )
    rows = draw(st.lists(row, min_size=1, max_size=max_users * max_items))
    return pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])


@st.composite
def datasets(draw: st.DrawFn, max_users: int = 8, max_items: int = 12) -> Dataset:
    """`logs`, under any split."""
    split = draw(st.sampled_from(["none", "leave-last", "temporal"]))
    return small_data(draw(logs(max_users, max_items)), split=split)


@st.composite
def narrowed(draw: st.DrawFn, queries: Sequence[Query]) -> Query:
    """One of `queries` as any filter may leave it, with all, some or none of its history removable."""
    query = queries[draw(st.integers(0, len(queries) - 1))]
    mask = draw(st.lists(st.booleans(), min_size=len(query.history), max_size=len(query.history)))
    return attrs.evolve(query, removable=query.removable & np.array(mask))
