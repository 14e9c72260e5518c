import json
from pathlib import Path

import numpy as np
import pytest
from samples import HOSTILE, HOSTILE_NAME, taste_items, taste_log
from scipy.stats import binomtest

import cfxkit
from cfxkit.cli import main


@pytest.fixture
def explain(full_run, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "4000")

    def call(*arguments, status=0):
        assert main(["explain", str(full_run.folder), *arguments]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return call


def test_explain_prints_the_recommendation_each_explanation_and_alternatives(explain, full_run):
    printed = explain("--user", "u7")
    for row in full_run.explanations:
        assert row.user != "u7" or row.text.replace("\x1b", " ") in printed
    assert all(
        words in printed
        for words in ("Recommendations", "Evidence: exact; holds", "is number 4 in your list")
    )
    assert f"Profile: {HOSTILE}".replace("\x1b", " ") in printed
    assert "\x1b" not in printed + explain("--user", "u7", "--json")


def test_explain_agrees_with_the_models_weights(explain, full_run):
    data = cfxkit.Dataset.load(full_run.folder / "data.safetensors")
    weights, history = cfxkit.unpack(full_run.folder / "model.safetensors")["weights"], data.train.of(7)

    def order(kept):
        return [data.item_ids[item] for item in np.argsort(-weights[kept].sum(0)) if item not in history][:10]

    shown = order(history[2:])
    wanted = shown[3]
    gone = [data.item_ids[history[0]], data.titles[history[1]].upper()]
    answer = json.loads(explain("--user", "u7", "--why-not", wanted, "--without", *gone, "--json"))
    assert answer["recommendations"]["items"] == order(history)
    assert answer["what_if"]["recommendations"]["items"] == order(history[2:])
    on_first = weights[history, data.item_index[order(history)[0]]]
    assert [entry["influence"] for entry in answer["history"]] == pytest.approx(on_first)
    kept = [item for item in history[2:] if data.item_ids[item] not in answer["why_not"]["removed"]]
    after = weights[kept].sum(0)
    assert answer["why_not"]["recommended"] == shown[0]
    assert after[data.item_index[wanted]] > after[data.item_index[shown[0]]]


def test_explain_gives_every_item_its_explanation_or_just_one(explain, full_run):
    ask = cfxkit.Questions(full_run)
    items = ask.recommend("u7").items
    printed = explain("--user", "u7")
    places = [printed.index(ask.why("u7", item).text.replace("\x1b", " ")) for item in items]
    assert places == sorted(places)
    listed = json.loads(explain("--user", "u7", "--json"))["list_explanations"]
    assert [row["recommended"] for row in listed] == items

    asked = ("--user", "u7", "--item", items[4], "--method", HOSTILE_NAME)
    row = json.loads(explain(*asked, "--json"))["why"]
    assert (row["method"], row["recommended"], row["rank"]) == (HOSTILE_NAME, items[4], 5)
    assert row["text"].replace("\x1b", " ") in explain(*asked)


def test_explain_asks_an_llm_only_at_the_address_that_it_is_given(explain, full_run, server):
    second = cfxkit.Questions(full_run).recommend("u7").items[1]
    asked = ("--user", "u7", "--item", second, "--method", "filtered")
    assert "Give them again" in explain(*asked, status=2)
    assert "Profile: This person likes" in explain(*asked, "--llm", f"api_base={server.address}")
    assert server.requests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--user", "u77"], "Unknown user 'u77'. Did you mean 'u7'?"),
        (["--user", "u7", "--why-not", "i440"], "Unknown item 'i440'. Did you mean 'i44'?"),
        (["--user", "u7", "--why-not", "volume 4"], "Give one of these IDs: i4 for"),
        (["--user", "u7", "--without", "i44"], "is not in this user's training history"),
    ],
)
def test_an_unknown_name_gets_help(explain, arguments, message):
    assert message in explain(*arguments, status=2)


def test_a_user_outside_the_run_is_explained_now_and_twin_titles_are_told_apart(pipeline):
    items = taste_items().assign(title="Same")
    run = cfxkit.run(
        pipeline, items=items, overrides={"recommender": {"use": "ease", "l2": 5.0}, "users.ids": ["u1"]}
    )
    (row,) = cfxkit.Inspector(run).user("u7").explanations
    assert (row.user, row.evidence) == ("u7", "exact")
    with pytest.raises(cfxkit.InputError, match="Several items are called 'same'"):
        cfxkit.Inspector(run).why_not("u2", "same")


def test_compare_pairs_the_users_that_runs_share(pipeline, capsys):
    pipeline["methods"] = {"m": {"generator": {"use": "cosine", "max_size": 1}}}
    names = [f"u{user}" for user in range(60)]
    runs = [
        cfxkit.run(pipeline, overrides={"recommender": model, "users.ids": ids}, out=f"{model}/run")
        for model, ids in (("ease", names[:50]), ("itemknn", names[10:]))
    ]
    first, second = (
        np.array([bool(row.holds) for row in run.explanations if row.user in names[10:50]]) for run in runs
    )
    assert main(["compare", "ease/run", "itemknn/run", "--json", "--export", "files"]) == 0
    result = json.loads(capsys.readouterr().out)
    (test,) = [row for row in result["comparisons"] if row["metric"] == "caused_rate"]
    assert (test["method"], test["baseline"], test["n"], result["shared_users"]) == (
        "run#2/m",
        "run#1/m",
        40,
        40,
    )
    assert test["difference"] == pytest.approx(second.mean() - first.mean())
    assert test["p"] == pytest.approx(
        binomtest(int((first > second).sum()), int((first != second).sum())).pvalue
    )
    assert result["differences"]["recommender"] == ["ease", "itemknn"]
    assert {"comparisons.csv", "methods-1.tex"} < {file.name for file in Path("files").iterdir()}

    assert main(["compare", "ease/run", "itemknn/run"]) == 0
    assert "run#2/m minus run#1/m" in capsys.readouterr().out
    by_user = runs[0].frame("users")["m", "size"].dropna()
    assert by_user.to_dict() == {row.user: len(row.removed) for row in runs[0].explanations if row.removed}


def test_compare_falls_back_on_the_baseline_and_refuses_runs_without_shared_users(pipeline):
    pipeline["recommender"] = "ease"
    first = cfxkit.run(pipeline, out="a")
    other = cfxkit.run(
        pipeline | {"methods": {"new": {"generator": "verified"}}}, interactions=taste_log(70), out="b"
    )
    comparison = cfxkit.compare([first, other])
    assert {(row.method, row.baseline) for row in comparison.comparisons} == {("b/new", "a/accent")}
    assert "data differ" in comparison.notes[-1]
    strangers = taste_log().assign(user=lambda log: "x" + log["user"])
    with pytest.raises(cfxkit.InputError, match="no user in common"):
        cfxkit.compare([first, cfxkit.run(pipeline, interactions=strangers)])
