"""`because`, against brute force."""

import numpy as np
import pandas as pd
import pytest
from samples import dataset, from_histories, taste_log
from test_foundations import Brute, run_with

import cfxkit
from cfxkit_because import overlap
from cfxkit_because.because import Because


def test_every_item_of_the_list_is_explained_with_true_ranks():
    run = run_with("because", explain={"top": 10})
    brute = Brute(run)
    data = brute.data
    assert [row.holds for row in run.explanations] == [True] * 600
    for row in run.explanations:
        history = [data.item_ids[item] for item in data.train.of(data.user_index[row.user])]
        effects = {
            item: brute.weights[data.item_index[item], data.item_index[row.recommended]] for item in history
        }
        assert 1 <= len(row.removed) <= 3 and row.replacement is None
        assert row.importance == pytest.approx({item: effects[item] for item in row.removed})
        assert list(row.importance.values()) == sorted(row.importance.values(), reverse=True)
        assert min(row.importance.values()) >= max(effects.values()) / 4 > 0

        assert brute.order(row.user)[row.rank - 1] == row.recommended
        assert brute.order(row.user, row.removed)[row.rank_without - 1] == row.recommended
        alone = brute.order(row.user, set(history) - set(row.removed))
        assert (alone[row.rank_alone - 1], row.enough) == (row.recommended, row.recommended in alone[:10])
        assert f"number {row.rank_without} (checked by scoring" in row.text
        assert ("would not put it in your top 10" in row.text) == (not row.enough)


def test_a_user_with_one_item_is_answered():
    log = pd.concat(
        [taste_log(), pd.DataFrame({"user": ["one"], "item": ["i0"], "rating": 5, "timestamp": 0})]
    )
    rows = run_with("because", log, users={"ids": ["one"]}, explain={"top": 3}).explanations
    assert [(row.removed, row.holds) for row in rows] == [(["i0"], True)] * 3
    assert all("nothing would set it apart" in row.text and "alone" not in row.text for row in rows)


def test_thin_evidence_is_said_and_solid_links_come_first():
    run = run_with({"use": "because", "min_shared": 6}, explain={"top": 5})
    users_of = taste_log().groupby("item")["user"].agg(set)
    for row in run.explanations:
        shared = [len(users_of[item] & users_of[row.recommended]) for item in row.removed]
        assert all((count < 6) == row.thin for count in shared)
        assert ("The evidence is thin" in row.text) == row.thin
    assert 0 < run.metric("m", "thin_rate").value < 1


def test_of_two_equal_supporters_the_specific_one_is_cited():
    """Everyone has the hit, but only those who have the niche item also have the target."""
    histories = {f"all{user}": ["hit"] for user in range(60)} | {"me": ["hit", "niche"]}
    data = from_histories(histories | {f"fan{user}": ["hit", "niche", "target"] for user in range(10)})
    hit, niche, target = (data.item_index[item] for item in ("hit", "niche", "target"))
    weights = np.zeros((3, 3), np.float32)
    weights[[hit, niche], target] = 1, 0.9
    context = cfxkit.Context(data, model=cfxkit.LinearModel(data, weights), granted={"what-if"})
    query = cfxkit.Query.whole(data.user_index["me"], data, np.array([target]), np.array([1.9]))
    assert Because(size=1).generate([query], context)[0].candidates[0].removed == (niche,)


@pytest.mark.parametrize(
    ("titles", "options", "cited"),
    [
        (("Heat", "Alien", "Fargo", "Alien 3"), {}, "b"),
        (("Heat", "Alien", "Fargo", "Alien 3"), {"prefer_alike": False}, "abc"),
        (("Heat", "Casino", "Fargo", "Alien 3"), {}, "a"),
        (("Heat", "Casino", "Alien", "Alien 3"), {"min_shared": 10}, "a"),
    ],
)
def test_items_like_the_recommendation_are_preferred(titles, options, cited):
    """a, b and c support the target in that order, and one fan of the target lacks c."""
    fans = {f"fan{user}": ["a", "b", "c", "target"] for user in range(9)}
    log = fans | {"last fan": ["a", "b", "target"], "me": ["a", "b", "c"]}
    items = ["a", "b", "c", "target"]
    data = from_histories(log, items=pd.DataFrame({"item": items, "title": titles}))
    *supporters, target = (data.item_index[item] for item in items)
    weights = np.zeros((4, 4), np.float32)
    weights[supporters, target] = 1, 0.6, 0.5
    context = cfxkit.Context(data, model=cfxkit.LinearModel(data, weights), granted={"what-if"})
    query = cfxkit.Query.whole(data.user_index["me"], data, np.array([target]), np.array([2.1]))
    removed = Because(**options).generate([query], context)[0].candidates[0].removed
    assert "".join(data.item_ids[item] for item in removed) == cited


@pytest.mark.parametrize("words", [1 << 21, 50])
def test_shared_users_are_counted(words, monkeypatch):
    monkeypatch.setattr(overlap, "_WORDS_AT_ONCE", words)
    data = dataset(taste_log(users=200))
    seen = data.train.matrix(data.n_items).toarray()
    first, second = np.random.default_rng(0).integers(data.n_items, size=(2, 30, 4))
    assert (overlap.shared_users(data, first, second) == (seen.T @ seen)[first, second]).all()


@pytest.mark.parametrize(
    ("verify", "evidence", "words"),
    [
        ("retrain", "retrained", "checked by fine-tuning"),
        ("refit", "refit", "would probably"),
        ("none", "estimated", "an unchecked estimate"),
    ],
)
def test_on_an_embedding_model(verify, evidence, words):
    als = {"use": "als", "factors": 4, "regularization": 1.0}
    run = run_with("because", recommender=als, explain={"top": 2}, evaluate={"verify": verify})
    rows = [row for row in run.explanations if row.holds is not False and row.removed]
    assert len(rows) > 0.95 * 120
    assert all(row.evidence == evidence and words in row.text and row.rank_without for row in rows)
    if verify != "none":
        assert run.metric("m", "caused_rate").value > run.metric("m", "random_rate").value
        ask = cfxkit.Questions(run)
        for row in rows[::9]:
            listed = ask.what_if(row.user, row.removed, count=45)
            same_rank = listed.items.index(row.recommended) + 1 == row.rank_without
            assert same_rank or (
                verify == "retrain" and f"number {row.rank_without}" in " ".join(listed.notes)
            )
    assert ("displaced_rate" in {row.metric for row in run.metrics}) == (verify == "retrain")
