"""`why` and `why_not` for an edited history agree with `what_if` of both removals together."""

import numpy as np
import pandas as pd
import pytest
from influence_only import InfluenceOnly

import cfxkit

USERS = ["u1", "u2", "u7"]
EVERY_ITEM = 45


def questions(pipeline, recommender):
    pipeline["methods"] = {"because": {"generator": {"use": "because", "size": 2}}}
    pipeline["users"] = {"ids": USERS}
    if recommender == "influence":
        run = cfxkit.run(pipeline | {"recommender": InfluenceOnly()})
        return cfxkit.Questions(run, recommender=InfluenceOnly())
    if recommender == "ease":
        pipeline["recommender"] = {"use": "ease", "l2": 5.0}
    return cfxkit.Questions(cfxkit.run(pipeline))


@pytest.mark.parametrize(
    ("recommender", "evidence"), [("ease", "exact"), ("neumf", "refit"), ("influence", "estimated")]
)
def test_answers_for_an_edited_history_agree_with_what_if(pipeline, recommender, evidence):
    ask = questions(pipeline, recommender)
    overtaken = 0
    for user in USERS:
        gone = ask.why(user).removed[:1]
        shown = ask.what_if(user, gone, EVERY_ITEM).items
        for rank, item in enumerate(shown[:2], 1):
            row = ask.why(user, item, without=gone)
            assert (row.recommended, row.rank, row.evidence) == (item, rank, evidence)
            assert row.removed and not set(row.removed) & set(gone)
            assert ask.what_if(user, gone + row.removed, EVERY_ITEM).items[row.rank_without - 1] == item
            assert ("the list without" in row.text) == (evidence == "exact")
        assert ask.rank(user, shown[20], gone) == 21
        with pytest.raises(cfxkit.InputError, match="is in this user's history"):
            ask.why(user, gone[0], without=gone)
        if evidence == "estimated":
            with pytest.raises(
                cfxkit.InputError, match=r"is number 3\. What keeps it there cannot be checked"
            ):
                ask.why_not(user, shown[2], gone)
            continue
        row = ask.why_not(user, shown[2], gone)
        assert row.recommended == shown[0]
        assert "is number 3 in your list" in row.text
        if row.holds:
            overtaken += 1
            both = ask.what_if(user, gone + row.removed, EVERY_ITEM).items
            assert both.index(shown[2]) < both.index(shown[0])
            assert not set(row.removed) & set(gone)
    assert overtaken or evidence == "estimated"


def test_an_edited_answer_equals_the_models_weights_and_keeps_the_rules(pipeline):
    pipeline["rules"] = {"never_recommend": {"item": ["i4"]}}
    ask = questions(pipeline, "ease")
    data = ask.data
    weights = cfxkit.unpack(ask.run.folder / "model.safetensors")["weights"]
    history = [data.item_ids[item] for item in data.train.of(data.user_index["u7"])]

    def order(without):
        scores = weights[[data.item_index[item] for item in history if item not in without]].sum(0)
        ranked = [data.item_ids[item] for item in np.argsort(-scores)]
        return [item for item in ranked if item not in [*history, "i4"]]

    gone = history[:3]
    for who in ("u7", history):
        row = ask.why(who, without=gone)
        assert row.recommended == order(gone)[0]
        assert row.rank_without == order(gone + row.removed).index(row.recommended) + 1
    with pytest.raises(cfxkit.InputError, match="nothing to cite"):
        ask.why("u7", without=history)


def test_an_estimate_gives_no_rank_beyond_the_items_that_it_covers(pipeline):
    rng = np.random.default_rng(0)
    rows = [(f"u{user}", f"i{item}") for user in range(60) for item in rng.choice(150, 20, replace=False)]
    pipeline["data"] = {"interactions": pd.DataFrame(rows, columns=["user", "item"])}
    ask = questions(pipeline, "influence")
    low = ask.recommend("u1", 110).items[-1]
    assert ask.rank("u1", low) == 110
    with pytest.raises(cfxkit.InputError, match="only for the user's first 100 items"):
        ask.why("u1", low, without=ask.why("u1").removed)
