"""Filtering, splitting and sampling."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import by_id, dataset, from_histories, taste_log
from scipy.stats import chisquare

from cfxkit import Dataset, InputError, SampledRanking, UnseenSampler, by_length


def log(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])


def test_histories_go_by_time_and_then_by_file_order():
    data = dataset(
        log(("a", "late", 1, 9), ("a", "z", 1, 5), ("a", "b", 1, 5), ("a", "early", 1, 1)), split="none"
    )
    assert by_id(data, data.train) == {"a": ["early", "z", "b", "late"]}


def test_a_repeated_pair_is_one_interaction_with_its_latest_rating():
    frame = log(("a", "x", 2, 9), ("a", "y", 4, 5), ("a", "x", 5, 1))
    data = dataset(frame, split="none")
    assert (by_id(data, data.train), data.train.ratings.tolist()) == ({"a": ["y", "x"]}, [4, 2])
    assert dataset(frame, min_rating=4).item_ids == ["y"]


@pytest.mark.parametrize(
    ("split", "length", "held"),
    [("leave-last", 2, 0), ("leave-last", 3, 1), ("leave-last", 29, 1), ("none", 29, 0)]
    + [("temporal", length, held) for length, held in ((2, 0), (3, 1), (19, 1), (20, 2), (39, 3))],
)
def test_splits_hold_out_the_newest(split, length, held):
    items = [f"i{length - at}" for at in range(length)]
    data = from_histories({"a": items}, split=split)
    parts = [by_id(data, part)["a"] for part in (data.train, data.validation, data.test)]
    assert parts == [
        items[: length - 2 * held],
        items[length - 2 * held : length - held],
        items[length - held :],
    ]


@given(st.sets(st.tuples(st.sampled_from("abcde"), st.sampled_from("vwxyz")), min_size=1), st.integers(1, 3))
def test_k_core_is_what_dropping_pairs_one_by_one_leaves(pairs, k):
    frame, left = pd.DataFrame(sorted(pairs), columns=["user", "item"]), set(pairs)
    while thin := [p for p in left if min(sum(p[side] == q[side] for q in left) for side in (0, 1)) < k]:
        left.remove(thin[0])
    if not left:
        with pytest.raises(InputError, match="k_core"):
            dataset(frame, k_core=k)
        return
    data = dataset(frame, k_core=k, split="none")
    assert {(user, item) for user, items in by_id(data, data.train).items() for item in items} == left


def test_popularity_is_the_share_of_users_in_training():
    data = from_histories({"a": "xyz", "b": "x", "c": "xy", "d": "z"}, split="leave-last")
    assert dict(zip(data.item_ids, data.popularity, strict=True)) == {"x": 0.75, "y": 0.25, "z": 0.25}


def test_the_order_of_timed_rows_changes_nothing():
    assert dataset(taste_log()).fingerprint == dataset(taste_log().sample(frac=1, random_state=0)).fingerprint


def test_a_dataset_survives_saving(tmp_path):
    data = dataset(taste_log(), items=pd.DataFrame({"item": ["i3"], "title": ["Amélie"]}))
    (tmp_path / "data").write_bytes(data.to_bytes())
    loaded = Dataset.load(tmp_path / "data")
    assert by_id(loaded, loaded.test) == by_id(data, data.test)
    assert (loaded.label(3), loaded.label(4), loaded.fingerprint) == ("“Amélie”", "item i4", data.fingerprint)


@pytest.mark.parametrize("n_items", [12, 400])
def test_negatives_are_uniform_over_unseen_items(n_items):
    seen = {0: [0, 1, 2, 5, 11], 1: [3], 2: [n_items - 1, 4]}
    users, items = np.array([(user, item) for user, own in seen.items() for item in own]).T
    draws = UnseenSampler(users, items, 3, n_items).draw(np.arange(3), 40_000, np.random.default_rng(0))
    for user, own in seen.items():
        counts = np.bincount(draws[user], minlength=n_items)
        assert not counts[own].any()
        assert chisquare(np.delete(counts, own)).pvalue > 0.001


def test_sampled_accuracy_of_perfect_inverted_and_constant_models():
    data = dataset(taste_log(users=900))
    task = SampledRanking(data.test, [data.train, data.validation], data.n_items, 0)

    def perfect(users, items):
        return (items == data.test.items[users][:, None]).astype(float)

    assert task.measure(perfect)["ndcg@10"].mean() == 1
    assert task.measure(lambda users, items: -perfect(users, items))["hr@10"].mean() == 0
    assert task.measure(lambda users, items: items * 0.0)["hr@10"].mean() == pytest.approx(10 / 101, abs=0.03)
    third = task.measure(lambda users, items: np.tile([1.0, 2, 2] + [0] * 98, (len(users), 1)))
    assert third["ndcg@10"].mean() == 0.5


@given(st.lists(st.integers(0, 60), max_size=30), st.integers(1, 100))
def test_length_groups_cover_everything_within_their_budget(lengths, cells):
    groups = list(by_length(lengths, cells))
    assert sorted(at for group in groups for at in group) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * max(lengths[at] for at in group) <= cells for group in groups)
