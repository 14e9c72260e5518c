"""From a raw log to a `Dataset`: merge repeats, filter, index and split."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from cfxkit.base.arrays import Indices, Mask, stable_order
from cfxkit.base.errors import InputError
from cfxkit.data.dataset import Dataset, id_text
from cfxkit.data.histories import Histories
from cfxkit.data.source import DataSource, Log

_PARTS = {"train": 0, "validation": 1, "test": 2}
_MERGED = "merged into a later one of the same user and item"


@attrs.frozen
class Reading:
    """How a recommender reads a log. The prepared history is what the model really sees."""

    takes_weights: bool = True
    takes_repeats: bool = True
    known_items: Sequence[str] = ()
    """They join the catalogue even if the log lacks them."""


def prepare(source: DataSource) -> Dataset:
    return prepare_log(checked_log(source.read()), source)


def checked_log(log: Any) -> Log:
    """A plugin's, with IDs as text however it had them."""
    if not isinstance(log, Log) or not isinstance(log.interactions, pd.DataFrame):
        raise TypeError("it must answer with a cfxkit.Log of DataFrames")
    frame = log.interactions
    for name in ("rating", "timestamp", "weight"):
        if name in frame and frame[name].dtype.kind not in "biufmM":
            raise TypeError(f"its column {name!r} must hold numbers")
    if "split" in frame and not frame["split"].isin(_PARTS).all():
        raise ValueError(f"its column 'split' may hold only {', '.join(_PARTS)}")
    items = log.items if log.items is None else _with_text(log.items.fillna(""), "item")
    return attrs.evolve(log, interactions=_with_text(frame, "user", "item"), items=items)


def _with_text(frame: pd.DataFrame, *names: str) -> pd.DataFrame:
    for name in names:
        if name not in frame:
            raise ValueError(f"its table lacks the column {name!r}; it has {list(frame.columns)}")
        column = frame[name]
        values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
        if column.isna().any():
            raise ValueError(f"its column {name!r} has a gap")
        if pd.api.types.infer_dtype(values) != "string":
            frame = frame.assign(**{name: column.map(id_text)})
    return frame


def prepare_log(log: Log, source: DataSource, reading: Reading | None = None) -> Dataset:
    reading = reading or Reading()
    if log.interactions.empty:
        raise InputError("The data holds no interactions.")
    if source.split == "given" and "split" not in log.interactions:
        raise InputError('data.split = "given" needs test or validation files, or a RecBole checkpoint.')
    # Hashing texts is most of the work on a large log, so it is done once.
    numbered = {name: pd.factorize(log.interactions[name]) for name in ("user", "item")}
    coded = log.interactions.assign(**{name: codes for name, (codes, _) in numbered.items()})
    log = _without_weightless(attrs.evolve(log, interactions=_in_time_order(coded)))
    frame, dropped = _cleaned(log, source)
    has_ratings = "rating" in frame
    users, user_ids, user_order = _index(frame["user"].to_numpy(), numbered["user"][1].tolist())
    items, item_ids, item_order = _index(
        frame["item"].to_numpy(), numbered["item"][1].tolist(), reading.known_items
    )
    ratings = frame["rating"].to_numpy(np.float32) if has_ratings else np.ones(len(frame), np.float32)
    # Row numbers stand in for the items, so that one sort orders every column.
    rows = Histories.group(users, np.arange(len(frame)), ratings, len(user_ids))
    by_user = rows.items
    whole = attrs.evolve(rows, items=items[by_user])
    if _is_given(frame, source):
        part = frame["split"].map(_PARTS).to_numpy()[by_user]
    else:
        held = _held_out_count(whole.lengths, source.split)
        counts = np.c_[whole.lengths - 2 * held, held, held]
        part = np.tile(np.arange(len(_PARTS), dtype=np.int8), len(held)).repeat(counts.ravel())
    train, validation, test = (whole.where(part == number) for number in _PARTS.values())
    sequence = frame["sequence"].to_numpy()[by_user] if "sequence" in frame else by_user
    reviews = (
        frame["review"].to_numpy()[by_user][part == _PARTS["test"]].tolist() if "review" in frame else []
    )
    data = Dataset(
        user_ids,
        item_ids,
        *_item_texts(log.items, item_ids),
        has_ratings,
        train,
        validation,
        test,
        test_reviews=reviews,
        user_order=user_order,
        item_order=item_order,
        train_order=sequence[part == _PARTS["train"]],
        dropped={cause: int(count) for cause, count in dropped.items() if count},
    )
    return _with_events(data, log.interactions, source, reading)


def _with_events(data: Dataset, frame: pd.DataFrame, source: DataSource, reading: Reading) -> Dataset:
    """With the weights and repeats of the training pairs, as far as the recommender takes them.

    `frame` has every row of the log in time order, with users and items by their codes.
    """
    has_weights = "weight" in frame
    repeats = source.repeats or ("sum" if has_weights else "last")
    if repeats == "last" and not has_weights:
        return data
    if _is_given(frame, source):
        frame = frame[frame["split"] == "train"]
    frame = _latest(frame) if repeats == "last" else frame
    users = pd.Index(data.user_order).get_indexer(pd.Index(frame["user"]))
    items = pd.Index(data.item_order).get_indexer(pd.Index(frame["item"]))
    rows = np.where((users >= 0) & (items >= 0), data.train.find(users, items), -1)
    used = rows >= 0
    weights = frame["weight"].to_numpy(np.float32)[used] if has_weights else np.ones(used.sum(), np.float32)
    totals = np.bincount(rows[used], weights, len(data.train.items)).astype(np.float32)
    keeps_repeats = repeats == "keep" and reading.takes_repeats

    dropped = dict(data.dropped)
    if keeps_repeats:
        event_weights = weights if reading.takes_weights else None
        ratings = data.train.ratings[rows[used]]
        events = Histories.group(users[used], items[used], ratings, data.n_users, event_weights)
        dropped[_MERGED] = dropped.get(_MERGED, 0) - (len(events.items) - len(data.train.items))
        data = attrs.evolve(data, events=events)
    if reading.takes_weights:
        data = attrs.evolve(data, train=attrs.evolve(data.train, weights=totals))
    else:
        ignored = weights if keeps_repeats else totals
        dropped["counted as 1, as the recommender takes no weights"] = int(np.count_nonzero(ignored != 1))
    return attrs.evolve(data, dropped={cause: count for cause, count in dropped.items() if count})


def _without_weightless(log: Log) -> Log:
    frame = log.interactions
    if "weight" not in frame:
        return log
    invalid = np.count_nonzero(~np.isfinite(frame["weight"]) | (frame["weight"] < 0))
    if invalid:
        raise InputError(f"A weight must be a number from 0 up, but {invalid:,} are missing or negative.")
    weighty = frame[frame["weight"] > 0]
    if weighty.empty:
        raise InputError("No interactions are left, as every weight is 0.")
    dropped = {**log.dropped, "dropped, as their weight is 0": len(frame) - len(weighty)}
    return attrs.evolve(log, interactions=weighty, dropped=dropped)


def _is_given(frame: pd.DataFrame, source: DataSource) -> bool:
    return "split" in frame and source.split != "none"


def _cleaned(log: Log, source: DataSource) -> tuple[pd.DataFrame, dict[str, int]]:
    """A row for each pair that is used, and by cause how many other rows there were."""
    frame = log.interactions
    dropped = dict(log.dropped)
    steps: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
        _MERGED: _latest,
        "dropped by min_rating": lambda rows: _rated(rows, source.min_rating),
        "dropped by k_core": lambda rows: _core(rows, source.k_core),
    }
    if _is_given(frame, source):
        steps = {
            "dropped from a held-out split, as an earlier one has the same pair": _in_earliest_split,
            **steps,
            "dropped, as their users have no training interaction": _of_trained_users,
        }
    for cause, step in steps.items():
        before = len(frame)
        frame = step(frame)
        dropped[cause] = before - len(frame)
    return frame, dropped


def _in_earliest_split(frame: pd.DataFrame) -> pd.DataFrame:
    part = frame["split"].map(_PARTS)
    return frame[part == part.groupby([frame["user"], frame["item"]]).transform("min")]


def _in_time_order(frame: pd.DataFrame) -> pd.DataFrame:
    """`stable_order` is the faster, where a time and a row number fit into one integer together."""
    if "timestamp" not in frame:
        return frame
    times = frame["timestamp"].to_numpy()
    if times.dtype == np.int64 and (int(times.max()) - int(times.min())) * len(times) < 1 << 62:
        return frame.take(stable_order(times - times.min()))
    return frame.sort_values("timestamp", kind="stable")


def _latest(frame: pd.DataFrame) -> pd.DataFrame:
    """Few pairs repeat, and sorting finds those faster than hashing all would."""
    pairs = frame["user"] * (frame["item"].max() + 1) + frame["item"]
    ordered = np.sort(pairs)
    repeated = pairs.isin(ordered[1:][ordered[1:] == ordered[:-1]]).to_numpy(copy=True)
    repeated[repeated] = pairs[repeated].duplicated(keep="last")
    return frame[~repeated] if repeated.any() else frame


def _of_trained_users(frame: pd.DataFrame) -> pd.DataFrame:
    if (trained := frame["user"][frame["split"] == "train"]).empty:
        raise InputError("No training interactions are left.")
    return frame[frame["user"].isin(trained)]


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
    users, items = frame["user"].to_numpy(), frame["item"].to_numpy()
    rows = np.arange(len(frame))
    while len(rows):
        keep: Mask = (np.bincount(users)[users] >= k) & (np.bincount(items)[items] >= k)
        if keep.all():
            return frame.iloc[rows]
        users, items, rows = users[keep], items[keep], rows[keep]
    raise InputError(f"No interactions are left after k_core = {k}. Lower it.")


def _index(codes: Indices, names: list[str], extra: Sequence[str] = ()) -> tuple[Indices, list[str], Indices]:
    """Dense indices in natural ID order, whatever the order of the rows; their IDs; and their codes.

    The IDs in `extra` get an index even if no row has them.
    """
    present = set(np.flatnonzero(np.bincount(codes)).tolist())
    if extra:
        names = list(dict.fromkeys([*names, *extra]))
        wanted = set(extra)
        present |= {code for code, name in enumerate(names) if name in wanted}
    used = sorted(present, key=lambda code: (len(names[code]), names[code]))
    indices = np.empty(len(names), np.int64)
    indices[used] = np.arange(len(used))
    return indices[codes], [names[code] for code in used], np.array(used, np.int64)


def _held_out_count(lengths: Indices, split: str | None) -> Indices:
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
