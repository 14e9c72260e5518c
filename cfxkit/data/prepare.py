"""From a raw log to a `Dataset`: merge repeats, filter, index and split."""

import numpy as np
import pandas as pd

from cfxkit.arrays import Indices, Mask
from cfxkit.data.dataset import Dataset
from cfxkit.data.histories import Histories
from cfxkit.data.source import DataSource
from cfxkit.errors import InputError


def prepare(source: DataSource) -> Dataset:
    log = source.read()
    frame = log.interactions
    if frame.empty:
        raise InputError("The data holds no interactions.")
    has_ratings = "rating" in frame
    if "timestamp" in frame:
        frame = frame.sort_values("timestamp", kind="stable")
    frame = frame.drop_duplicates(["user", "item"], keep="last")
    frame = _core(_rated(frame, source.min_rating), source.k_core)

    users, user_ids = _index(frame["user"])
    items, item_ids = _index(frame["item"])
    ratings = frame["rating"].to_numpy(np.float32) if has_ratings else np.ones(len(frame), np.float32)
    whole = Histories.group(users, items, ratings, len(user_ids))
    held, age = _held_out_count(whole.lengths, source.split)[whole.users], whole.age
    return Dataset(
        user_ids,
        item_ids,
        *_item_texts(log.items, item_ids),
        has_ratings=has_ratings,
        train=whole.where(age >= 2 * held),
        validation=whole.where((age >= held) & (age < 2 * held)),
        test=whole.where(age < held),
        test_reviews=frame["review"].to_numpy()[np.argsort(users, kind="stable")][age < held].tolist()
        if "review" in frame
        else [],
    )


def _rated(frame: pd.DataFrame, min_rating: float | None) -> pd.DataFrame:
    if min_rating is None:
        return frame
    if "rating" not in frame:
        raise InputError("data.min_rating needs a rating column. Name one in data.columns.")
    if unrated := frame["rating"].isna().sum():
        raise InputError(f"data.min_rating cannot judge the {unrated:,} interactions that have no rating.")
    if (highest := frame["rating"].max()) < min_rating:
        raise InputError(
            f"No interactions are left after min_rating = {min_rating:g}: the highest rating is {highest:g}."
        )
    return frame[frame["rating"] >= min_rating]


def _core(frame: pd.DataFrame, k: int) -> pd.DataFrame:
    """The largest part of the log in which every user and item has k interactions."""
    if k == 1:
        return frame
    users, items = pd.factorize(frame["user"])[0], pd.factorize(frame["item"])[0]
    rows = np.arange(len(frame))
    while len(rows):
        keep: Mask = (np.bincount(users)[users] >= k) & (np.bincount(items)[items] >= k)
        if keep.all():
            return frame.iloc[rows]
        users, items, rows = users[keep], items[keep], rows[keep]
    raise InputError(f"No interactions are left after k_core = {k}. Lower it.")


def _index(ids: "pd.Series[str]") -> tuple[Indices, list[str]]:
    """Dense indices in natural ID order, so that they do not depend on the order of the rows."""
    codes, distinct = pd.factorize(ids)
    names = list(distinct)
    order = sorted(range(len(names)), key=lambda code: (len(names[code]), names[code]))
    return np.argsort(order)[codes], [names[code] for code in order]


def _held_out_count(lengths: Indices, split: str) -> Indices:
    """By user, the number of test items, which is also the number of validation items."""
    count = np.maximum(lengths // 10, 1) if split == "temporal" else int(split == "leave-last")
    return np.where(lengths >= 3, count, 0)


def _item_texts(items: pd.DataFrame | None, item_ids: list[str]) -> tuple[list[str], list[str]]:
    if items is None:
        return [""] * len(item_ids), [""] * len(item_ids)
    if not items["item"].isin(item_ids).any():
        example = f" such as {items['item'].iloc[0]!r}" if len(items) else ""
        raise InputError(
            f"No ID in the items table{example} occurs among the interactions' items, such as "
            f"{item_ids[0]!r}. Name the right column in data.item_columns."
        )
    texts = items.drop_duplicates("item").set_index("item")
    texts = texts.reindex(index=item_ids, columns=["title", "description"], fill_value="")
    return texts["title"].tolist(), texts["description"].tolist()
