"""What is called a recommendation is one, and no two answers about the same edit contradict each other."""

import re

import attrs
import numpy as np
import pandas as pd
import pytest
from samples import from_histories, taste_items, taste_log

import cfxkit
from cfxkit import Candidate, Context, Outcome, Query
from cfxkit.cli import main
from cfxkit.engine.verifying import across_methods
from cfxkit.results.wording import explain_in_words

METHODS = {name: {"generator": name} for name in ("verified", "accent", "leave-one-out")}


def sparse_log():
    """Few users share an item, so many scores are exactly 0."""
    rng = np.random.default_rng(3)
    rows = [(f"u{user}", f"i{item}") for user in range(150) for item in rng.choice(260, rng.integers(1, 5))]
    return pd.DataFrame(rows, columns=["user", "item"])


def test_by_default_nobody_is_recommended_what_they_have(tmp_path):
    log = taste_log()
    log.to_csv("log.csv", index=False)
    had = set(zip(log["user"], log["item"], strict=True))
    written = cfxkit.run({"recommender": "ease", "methods": METHODS}, interactions=log)
    for run in (written, cfxkit.run(cfxkit.init("log.csv").path)):
        assert not had & {(row.user, row.recommended) for row in run.explanations}
        assert run.manifest["data"]["train"] == len(log)


def test_a_split_that_is_not_given_cannot_be_asked_for():
    with pytest.raises(cfxkit.InputError, match="needs test or validation files"):
        from_histories({"a": "xyz"}, split="given")


@pytest.mark.parametrize("recommender", ["ease", "itemknn"])
def test_no_recommendation_and_no_replacement_only_won_a_tie(recommender):
    run = cfxkit.run({"recommender": recommender, "methods": METHODS}, interactions=sparse_log())
    data = cfxkit.Dataset.load(run.folder / "data.safetensors")
    weights = cfxkit.LinearModel.read_weights(run.folder, data)
    weights = (weights if recommender == "ease" else weights.toarray()).astype(float)
    ask = cfxkit.Questions(run)

    def best(user, without=()):
        """The items that share first place."""
        history = data.train.of(data.user_index[user])
        scores = weights[[item for item in history if data.item_ids[item] not in without]].sum(0)
        scores[history] = -np.inf
        return [data.item_ids[item] for item in np.flatnonzero(scores >= scores.max() - 1e-6 * scores.max())]

    for row in run.explanations:
        if len(best(row.user)) > 1:
            assert (row.recommended, row.status) == (None, "none_found")
            assert "the model has nothing on you" in row.text
            assert ask.why(row.user).text == row.text
            assert ask.recommend(row.user).ranks.count(1) != 1
            continue
        assert best(row.user) == [row.recommended]
        if row.holds and row.replacement in best(row.user, row.removed):
            assert best(row.user, row.removed) == [row.replacement]
        if "you would get" in row.text:
            assert best(row.user, row.removed) == [row.replacement]
    assert {row.recommended is None for row in run.explanations} == {True, False}
    assert sum(bool(row.holds) for row in run.explanations) > 30
    assert all(abs(score) > 1e-9 for user in data.user_ids for score in ask.recommend(user).scores)


def test_a_user_whom_the_model_knows_nothing_about_is_told_so(capsys):
    log = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": list("ababc")})
    run = cfxkit.run({"recommender": "ease", "methods": METHODS}, interactions=log)
    listed = cfxkit.Questions(run).recommend("3")
    assert (listed.items, "has nothing on" in listed.notes[0]) == ([], True)
    assert main(["explain", str(run.folder), "--user", "3"]) == 0
    assert "You were recommended" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("after", "flips"),
    [([1, 1 + 1e-7, 0], False), ([1, 1 + 1e-4, 0], True), ([1, 2, 2], False), ([1, 2, 1.9], True)],
)
def test_a_tie_is_no_flip(after, flips):
    class Fixed:
        def what_if(self, history, kept):
            return np.array([[0, *after]], float)

    data = from_histories({"a": "w", "b": "xyz"})
    query = Query.whole(0, data, np.array([1]), np.array([1.0]))
    probe = Context(data, model=Fixed(), granted={"what-if"}).probe(query)
    for wanted in (None, 2):
        assert (probe.flips(np.array([[False]]), wanted).margins[0] > 0) == flips


def test_equal_titles_get_their_ids():
    items = taste_items()
    items.loc[:29, "title"] = ["Twin", "twin "] * 15
    run = cfxkit.run({"recommender": "ease", "methods": METHODS}, interactions=taste_log(), items=items)
    texts = " ".join(row.text for row in run.explanations)
    assert re.search(r"“Twin” \(ID i\d+\)", texts)
    assert not re.search(r"(?i)twin ?”(?! \(ID)|Volume \d+” \(ID", texts)
    assert len(set(cfxkit.Questions(run).recommend("u1").titles)) == 10


@pytest.mark.parametrize("verify", ["retrain", "refit", "none"])
def test_what_if_never_contradicts_a_sentence_in_silence(pipeline, verify):
    pipeline["methods"]["verified"] = {"generator": {"use": "verified", "budget": 1}}
    pipeline["evaluate"] = {"verify": verify, "retrain": {"steps": 40, "seeds": 1, "random_control": False}}
    run = cfxkit.run(pipeline)
    ask = cfxkit.Questions(run)
    asked = [ask.why_not(user, ask.recommend(user).items[2]) for user in ask_about(run)]
    promises = 0
    for row in [*run.explanations, *asked]:
        if row.holds is None:
            continue
        listed = ask.what_if(row.user, row.removed, count=45)
        overtakes = listed.items.index(row.replacement) < listed.items.index(row.recommended)
        if re.search("you would (probably )?get", row.text):
            promises += 1
            assert listed.items[0] == row.replacement
        if overtakes != row.holds:
            assert row.evidence == "retrained"
            assert "the stronger check" in listed.notes[0]
            assert not row.holds or "A weaker check" in row.text or "A second fine-tuning" in row.text
    assert promises >= 3


def ask_about(run):
    return sorted({row.user for row in run.explanations})[:15]


def test_two_retrainings_of_one_set_that_differ_both_say_so():
    data = from_histories({"a": "w", "b": "xyz"})
    held = Candidate((0,), 2, "retrained", holds=True, comes_first=True)

    def texts(other):
        results = {name: [Outcome(0, "found", 1, claim)] for name, claim in enumerate([held, other])}
        return [explain_in_words(outcomes[0], data) for outcomes in across_methods(results).values()]

    assert all("you would get item y" in text for text in texts(held))
    passed, failed = texts(attrs.evolve(held, holds=False, comes_first=False))
    assert "did not confirm" in passed and "get" not in passed and "same items passed" in failed
    assert not any("get" in text for text in texts(attrs.evolve(held, replacement=3)))
    assert not any("get" in text for text in texts(attrs.evolve(held, comes_first=False)))
