"""A run explains one deterministic model, with all of its items, and questions are put to no other."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from samples import stages, taste_log

import cfxkit
from cfxkit import InputError, Questions

ITEMS = [f"i{item}" for item in range(45)]
WEIGHTS = np.random.default_rng(0).random((45, 45))
FILE = """
import numpy as np, cfxkit

class Model(cfxkit.HistoryModel):
    def score_histories(self, histories):
        return np.array([np.random.default_rng(history.sum() + SHIFT).random(45) for history in histories])

    def save(self, folder):
        pass

class Mine:
    offers = frozenset({"what-if"})

    def fit(self, context):
        return Model(context.data)

    def load(self, folder, data):
        return Model(data)
"""


def summing(weights, shortest=0):
    """Sums the weights from a history's items. One that is too short gets a fixed list."""

    def score(histories):
        rows = [[ITEMS.index(item) for item in history] for history in histories]
        return [weights[row].sum(0) if len(row) >= shortest else np.arange(45.0) for row in rows]

    return score


@pytest.fixture
def run(pipeline):
    pipeline["users"] = {"ids": ["u1", "u2", "u3"]}
    pipeline["methods"] = {"m": {"generator": "verified"}}
    return lambda recommender, out="out": cfxkit.run(pipeline | {"recommender": recommender}, out=out)


def as_written_without_a_probe(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    older = {key: value for key, value in manifest.items() if key not in ("probe", "checksums", "key")}
    (folder / "manifest.json").write_text(json.dumps(older))


def test_a_fallback_for_short_histories_is_not_served_the_old_claims(run):
    run(cfxkit.from_function(summing(WEIGHTS), ITEMS))
    log = taste_log()
    lengths = log[log["user"].isin(["u1", "u2", "u3"])].groupby("user").size()
    edited = summing(WEIGHTS, shortest=lengths.min() - 2)
    second = run(cfxkit.from_function(edited, ITEMS))
    assert stages(second, cached=True) == [("data", None)]
    assert [entry.name[:5] for entry in Path("cache/stages").iterdir()] == ["data-"]
    data = cfxkit.Dataset.load(second.folder / "data.safetensors")
    claims = [row for row in cfxkit.open_run("out").explanations if row.holds]
    assert claims
    for row in claims:
        history = [data.item_ids[item] for item in data.train.of(data.user_index[row.user])]
        (scores,) = edited([[item for item in history if item not in row.removed]])
        assert scores[ITEMS.index(row.replacement)] > scores[ITEMS.index(row.recommended)]


def test_a_function_with_an_identity_is_cached_and_scores_nobody_for_its_key(run):
    asked = []

    def score(histories):
        asked.extend(histories)
        return summing(WEIGHTS)(histories)

    run(cfxkit.from_function(score, ITEMS, identity="one"))
    asked.clear()
    run(cfxkit.from_function(score, ITEMS, identity="one"))
    assert not asked
    assert ("generate", "m") in stages(run(cfxkit.from_function(score, ITEMS, identity="one"), "b"), True)
    assert ("generate", "m") in stages(run(cfxkit.from_function(score, ITEMS, identity="two"), "c"), False)


@pytest.mark.parametrize("has_probe", [True, False])
def test_questions_take_the_runs_model_up_to_rounding_and_no_other(run, has_probe):
    first = run(cfxkit.from_function(summing(WEIGHTS), ITEMS))
    if not has_probe:
        as_written_without_a_probe(first.folder)
    rounded = cfxkit.from_function(summing(WEIGHTS.astype(np.float32)), ITEMS)
    row = first.explanations[0]
    assert Questions("out", recommender=rounded).recommend(row.user).items[0] == row.recommended
    with pytest.raises(InputError, match="'function' is not the model that out explains"):
        Questions("out", recommender=cfxkit.from_function(summing(WEIGHTS.T), ITEMS))


def test_a_model_that_differs_only_for_short_histories_is_not_the_runs(run):
    run(cfxkit.from_function(summing(WEIGHTS), ITEMS))
    with pytest.raises(InputError, match="gives other scores for the user 'u1'"):
        Questions("out", recommender=cfxkit.from_function(summing(WEIGHTS, shortest=3), ITEMS))


def test_a_plugin_file_whose_model_was_edited_is_not_the_runs(run):
    Path("own.py").write_text(FILE + "SHIFT = 1")
    row = run("own.py:Mine").explanations[0]
    Path("own.py").write_text(FILE + "SHIFT = 1  # a remark changes nothing")
    assert Questions("out", plugins=["own.py"]).recommend(row.user).items[0] == row.recommended
    Path("own.py").write_text(FILE + "SHIFT = 2")
    with pytest.raises(InputError, match="'Mine' is not the model"):
        Questions("out", plugins=["own.py"])


def test_dropout_that_was_left_on_is_refused_in_runs_and_in_questions(run):
    dropout = torch.nn.Dropout(0.2)
    recommender = cfxkit.from_function(
        lambda histories: dropout(torch.tensor(np.array(summing(WEIGHTS)(histories)))), ITEMS
    )
    with pytest.raises(InputError, match="'function' is not deterministic"):
        run(recommender)
    dropout.eval()
    run(recommender)
    dropout.train()
    with pytest.raises(InputError, match="'function' is not deterministic"):
        Questions("out", recommender=recommender)


def test_a_plugin_recommender_that_samples_is_refused(run):
    Path("own.py").write_text(FILE.replace("SHIFT", "np.random.randint(10**9)"))
    with pytest.raises(InputError, match="'Mine' is not deterministic"):
        run("own.py:Mine")


class FavoursTheLastItem(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.users = torch.nn.Parameter(torch.ones(60, 2))
        self.items = torch.nn.Parameter(torch.linspace(0, 1, 92).reshape(46, 2))

    def forward(self, users, items):
        return (self.users[users] * self.items[items]).sum(-1)


@pytest.mark.parametrize(
    "recommender",
    [
        cfxkit.from_function(lambda histories: [range(47)] * len(histories), [*ITEMS, "new", None]),
        cfxkit.from_torch(
            FavoursTheLastItem(),
            [f"u{user}" for user in range(60)],
            [*ITEMS, "new"],
            objective="bpr",
            weight_decay=0.01,
        ),
    ],
    ids=["function", "torch"],
)
def test_an_item_that_only_the_model_knows_can_be_recommended(pipeline, run, recommender):
    pipeline["data"]["items"] = pd.DataFrame({"item": ["i0", "new"], "title": ["Old", "Just out"]})
    done = run(recommender)
    assert {row.recommended for row in done.explanations} == {"new"}
    assert Questions(done, recommender=recommender).recommend("u1", 1).titles == ["Just out"]
