"""Reasons methods in whole runs: candidates, rankers, metrics, judges and editing."""

import json
import re
import shutil
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from attrs import frozen
from hypothesis import given
from hypothesis import strategies as st
from llm_server import completion, failure
from samples import EXAMPLES, SMALL_LLM, plugin, stages, taste_items, taste_log, taste_reasons
from sklearn.metrics import ndcg_score

import cfxkit
from cfxkit import InputError, Ranking, ReasonEditor, Slate
from cfxkit_causalx.judges import read_grade
from cfxkit_causalx.listed import read_ranking

FILE = {"use": "file", "path": "reasons.jsonl"}
SELECTOR = {"use": "causalx", "embedding": 8, "hidden": [8], "steps": 40, "negatives": 3, "count": 4}
SLATE = Slate(0, np.array([0]), np.array([10, 20, 30, 40]), np.zeros(4))


@pytest.fixture
def pipeline(pipeline):
    log = taste_log(90)
    Path("reasons.jsonl").write_text("\n".join(map(json.dumps, taste_reasons(log))))
    pipeline["data"] = {"interactions": log, "items": taste_items(), "split": "temporal"}
    return pipeline | {"methods": {"m": {"reasons": FILE, "selector": SELECTOR}}}


@pytest.fixture
def asking(pipeline, server):
    """With an LLM that ranks the candidates in reverse."""
    server.respond = lambda prompt: completion(
        json.dumps({"ranking": list(range(20, 0, -1)), "reasons": [2]})
    )
    pipeline["methods"] = {"m": {"reasons": FILE, "selector": "random", "ranker": "llm"}}
    return pipeline | {"llm": server.settings | {"retries": 0}, "users": {"ids": ["u0", "u1", "u2"]}}


def test_chosen_reasons_rank_better_than_random_ones_without_a_leak(pipeline):
    pipeline["methods"]["random"] = {"reasons": FILE, "selector": {"use": "random", "count": 4}}
    run = cfxkit.run(pipeline)
    assert run.metric("m", "hit@2").value > 2 * run.metric("random", "hit@2").value
    assert run.metric("m", "rank_shift").value > 3
    whole = pipeline["data"]["interactions"].groupby("user")["item"].agg(list)
    for row in cfxkit.open_run(run.folder).explanations:
        assert (row.history, row.positives) == (whole[row.user][:-2], whole[row.user][-1:])
        assert set(row.candidates) & set(whole[row.user]) == set(row.positives)
        assert sorted(row.ranking) == sorted(row.recommender_ranking) == sorted(set(row.candidates))
        assert (len(row.candidates), len(row.reasons)) == (20, 4)
        assert row.support[row.ranking[0]] in row.reasons
    assert len({row.candidates.index(row.positives[0]) for row in run.explanations}) > 15
    assert "of the sentences are noise" in (run.folder / "report.html").read_text("utf-8")


def test_metrics_follow_their_definitions(pipeline):
    log = taste_log(90).assign(user=lambda log: "u" + (log["user"].str[1:].astype(int) % 18).astype(str))
    Path("reasons.jsonl").write_text("\n".join(map(json.dumps, taste_reasons(log))))
    run = cfxkit.run(pipeline, interactions=log, overrides={"candidates.size": 6})
    rows = run.explanations
    data = cfxkit.Dataset.load(run.folder / "data.safetensors")
    assert max(len(row.positives) for row in rows) == 2
    by_count = [data.item_ids[item] for item in np.argsort(-data.item_counts, kind="stable")]
    for suffix, group in {"": by_count, "_popular": by_count[:7], "_tail": by_count[23:]}.items():
        for method, field in (("m", "ranking"), ("model:neumf", "recommender_ranking")):
            truth = np.array(
                [[item in row.positives and item in group for item in getattr(row, field)] for row in rows]
            )
            truth = truth[truth.any(1)]
            for k in (1, 2):
                expected = {
                    "hit": truth[:, :k].any(1).mean(),
                    "recall": (truth[:, :k].sum(1) / truth.sum(1)).mean(),
                    "ndcg": ndcg_score(truth, np.tile(-np.arange(6), (len(truth), 1)), k=k),
                }
                for name, value in expected.items():
                    assert run.metric(method, f"{name}@{k}{suffix}").value == pytest.approx(value)
    chosen = [reason for row in rows for reason in row.reasons]
    assert run.metric("m", "distinctness").value == pytest.approx(len(set(chosen)) / len(chosen))
    moves = [abs(at - row.control_ranking.index(item)) for row in rows for at, item in enumerate(row.ranking)]
    assert run.metric("m", "rank_shift").value == pytest.approx(np.mean(moves))


def test_beta_does_not_retrain_and_batches_change_nothing(pipeline, monkeypatch):
    first = cfxkit.run(pipeline)
    other = cfxkit.run(pipeline, overrides={"methods.m.selector.beta": 0})
    assert {("train-selector", "m"), ("reasons", "m")} <= set(stages(other, cached=True))
    assert other.metric("m", "commonness").value > first.metric("m", "commonness").value
    monkeypatch.setattr("cfxkit.engine.batches.USERS_PER_BATCH", 1)
    monkeypatch.setattr("cfxkit_causalx.selectors.CausalX.batch_users", 1)
    few = cfxkit.run(pipeline, overrides={"users.ids": ["u3", "u40"]})
    assert few.explanations == [row for row in first.explanations if row.user in ("u3", "u40")]


def test_without_a_test_split_the_candidates_are_the_recommender_s_best(pipeline):
    pipeline["data"]["split"] = "none"
    pipeline["methods"]["sets"] = {"generator": "accent"}
    run = cfxkit.run(pipeline)
    ranked = run.explanations[:90]
    sets = run.explanations[90:]
    assert [row.recommender_ranking[0] for row in ranked] == [row.recommended for row in sets]
    assert run.metric("model:neumf", "agreement@1").value == 1
    assert not any(row.metric == "hit@1" for row in run.metrics)
    with pytest.raises(InputError, match="None of the users has a test item"):
        cfxkit.check(pipeline, overrides={"candidates.source": "test"})

    given = {(line["user"], line["item"]): line["reasons"] for line in taste_reasons(taste_log(90))}
    for row in sets:
        assert row.cited == {item: sorted(given[row.user, item]) for item in row.removed}
        assert not row.removed or row.cited[row.removed[0]][0] in row.text
    assert any(row.cited for row in sets)


def test_editing_reasons_moves_the_ranking_even_after_the_folder_has_moved(pipeline):
    run = cfxkit.run(pipeline)
    editor = ReasonEditor(shutil.move(run.folder, "elsewhere"))
    Path("reasons.jsonl").unlink()
    for row in run.explanations[:5]:
        assert editor.rank(row.user).ranking == row.ranking
        for text, topic in (("Is fond of the stars and planets", 2), ("Enjoys cooking meals", 1)):
            edited = editor.rank(row.user, drop=range(4), add=text)
            assert (edited.reasons, edited.support[edited.ranking[0]]) == ([text], text)
            assert int(edited.ranking[0][1:]) % 3 == topic
    row = run.explanations[0]
    assert editor.rank("u0", drop=row.reasons[1]).reasons == [row.reasons[0], *row.reasons[2:]]
    mistakes = {"no reason 9": {"drop": 9}, "not one of": {"drop": "x"}, "at least one": {"drop": range(4)}}
    for message, edit in mistakes.items():
        with pytest.raises(InputError, match=message):
            editor.rank("u0", **edit)
    with pytest.raises(InputError, match="Did you mean 'u0'"):
        editor.rank("U0")


def test_a_reason_that_matches_nothing_is_said_to_and_is_never_cited(pipeline):
    run = cfxkit.run(pipeline | {"recommender": "ease", "users": {"ids": ["u0", "u1", "u2"]}})
    editor = ReasonEditor(run)
    for row in run.explanations:
        alone = editor.rank(row.user, drop=range(4), add="qwzx blorp")
        assert (alone.status, alone.support) == ("none_found", {})
        assert alone.text.startswith("“qwzx blorp” matches no known reason. There is no ranking")

        added = editor.rank(row.user, add=["qwzx blorp", "asdf ghjk"])
        assert (added.ranking, added.support) == (row.ranking, row.support)
        assert added.text == f"“qwzx blorp” and “asdf ghjk” match no known reason. {row.text}"


@frozen
class CitesWhatMatchesNothing:
    @cfxkit.per_user
    def rank(self, slate, reasons, context):
        return Ranking(tuple(slate.candidates), (0, 0), unmatched=tuple(range(len(reasons))))


def test_no_ranker_s_list_is_presented_as_following_from_unmatched_reasons(pipeline):
    pipeline["methods"] = {"m": {"reasons": FILE, "selector": "random", "ranker": "citing"}}
    pipeline |= {"recommender": "ease", "users": {"ids": ["u0"]}}
    (row,) = cfxkit.run(pipeline, plugins=[plugin(rankers={"citing": CitesWhatMatchesNothing})]).explanations
    assert row.support == {}
    assert row.text.endswith("but that does not follow from your reasons.")


def test_an_llm_ranks_from_the_reasons_and_the_frozen_history(asking, server):
    asking["methods"] |= {
        "bare": {"ranker": "llm"},
        "cot": {"ranker": {"use": "llm", "chain_of_thought": True}},
    }
    run = cfxkit.run(asking)
    assert run.manifest["llm_calls"] == len(server.requests) == cfxkit.check(asking).llm_calls + 1 == 10
    assert all(row.ranking == row.candidates[::-1] for row in run.explanations)
    row = run.explanations[0]
    assert row.support == {row.ranking[0]: row.reasons[1]}
    (prompt,) = [
        text for text in server.prompts if all(f"{n}. {r}\n" in text for n, r in enumerate(row.reasons, 1))
    ]
    before, after = (re.findall(r"Volume (\d+)", part) for part in prompt.split("Candidates:"))
    assert ([f"i{n}" for n in before], [f"i{n}" for n in after]) == (row.history[-10:], row.candidates)
    assert sum("step by step" in text for text in server.prompts) == 3

    with pytest.raises(InputError, match="Give them again"):
        ReasonEditor(run)
    ReasonEditor(run, llm=server.settings).rank("u0", add="Wants dragons")
    assert "11. Wants dragons" in server.prompts[-1]


def test_an_unusable_answer_is_a_miss(asking, server):
    server.respond = lambda prompt: completion("I like them all")
    run = cfxkit.run(asking, overrides={"candidates": {"size": 2, "positives": 1}})
    assert {(row.status, row.ranking == row.candidates) for row in run.explanations} == {("none_found", True)}
    assert (run.metric("m", "hit@2").value, run.metric("m", "hit@2").n) == (0, 3)


def test_a_run_whose_few_calls_all_fail_is_refused(asking, server):
    server.respond = lambda prompt: failure(500)
    with pytest.raises(InputError, match="Every call"):
        cfxkit.run(asking)


@pytest.mark.parametrize(
    ("text", "items", "support"),
    [
        ('{"ranking": [2, 1, 4, 3], "reasons": [2, 0, 9]}', (20, 10, 40, 30), (1, None, None, None)),
        ('Say {"ranking": [1]}? No:\n```json\n{"ranking": ["3", 3, 1]}\n```', (30, 10, 20, 40), (None,) * 4),
        ("4, 3, 2, 1", (40, 30, 20, 10), (None,) * 4),
        ('{"ranking": [0, 1, 2, 3]}', (), ()),
        ('{"ranking": [1, 5]}', (), ()),
        ('{"ranking": []}', (), ()),
        ("Candidate 2 is from 1995", (), ()),
    ],
)
def test_reading_a_list(text, items, support):
    assert read_ranking(text, SLATE, 2) == Ranking(items, support)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 5) | st.floats() | st.text(max_size=3), st.lists
)


@given(
    st.text()
    | st.fixed_dictionaries({"ranking": JSON | st.lists(st.integers(1, 4)), "reasons": JSON}).map(json.dumps)
)
def test_any_answer_gives_a_permutation_or_nothing(text):
    ranking = read_ranking(text, SLATE, 2)
    assert sorted(ranking.items) in ([], [10, 20, 30, 40])
    assert set(ranking.support) <= {None, 0, 1}


def test_grades():
    texts = ["1", "Score: -1.", "**0**", "\N{MINUS SIGN}1", "0 or 1", "10", "0.5", ""]
    np.testing.assert_array_equal(list(map(read_grade, texts)), [1, -1, 0, -1] + [np.nan] * 4)


def test_the_judge_sees_the_held_out_review_and_is_marked_as_a_model(asking, server):
    log = asking["data"]["interactions"]
    asking["methods"]["m"]["ranker"] = "similarity"
    asking["evaluate"]["metrics"] = ["llm_support", "llm_agreement"]
    with pytest.raises(InputError, match="needs reviews"):
        cfxkit.check(asking)
    log["reviewText"] = ("REVIEW " + log["user"] + log["item"]).where(log["user"] != "u1", "")
    server.respond = lambda prompt: completion("-1" if "REVIEW" in prompt else "1")
    run = cfxkit.run(asking)
    assert [(row.value, row.n) for row in run.metrics if row.metric.startswith("llm_")] == [(1, 3), (-1, 2)]
    expected = {row.user + row.positives[0] for row in run.explanations if row.user != "u1"}
    assert set(re.findall(r"REVIEW (\w+)", " ".join(server.prompts))) == expected
    assert "model-labelled by openai/test" in (run.folder / "report.html").read_text("utf-8")


@frozen
class Forgetful:
    needs_reasons: ClassVar = False

    @cfxkit.per_user
    def rank(self, slate, reasons, context):
        assert not slate.scores.any()
        return Ranking(tuple(slate.candidates[1:]))


def test_a_ranking_that_is_no_permutation_is_refused(pipeline):
    pipeline["methods"] = {"m": {"ranker": "forgetful"}}
    with pytest.raises(cfxkit.ComponentError, match=r"'forgetful'.*each candidate once"):
        cfxkit.run(pipeline, plugins=[plugin(rankers={"forgetful": Forgetful})])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"reasons": FILE, "generator": "accent"}, "cannot be combined"),
        ({"reasons": FILE, "selector": "aligned"}, "does not choose reasons.*'causalx'"),
        ({"generator": "accent", "selector": "causalx"}, "does not choose sets"),
        ({"ranker": "similarity"}, "reasons: missing"),
        ({"reasons": "file"}, "path: missing"),
        (
            {"reasons": FILE, "ranker": {"use": "llm", "mode": "likelihood", "model": "openai/x"}},
            "needs a local/",
        ),
    ],
)
def test_impossible_methods_are_refused(pipeline, method, message):
    with pytest.raises(InputError, match=message):
        cfxkit.check(pipeline | {"methods": {"m": method}})


def test_the_example_runs_on_a_real_model():
    source = {"use": "llm", "sample": 6, "history": 1}
    ranker = {"use": "llm", "history": 2, "description_words": 0}
    methods = {
        "m": {"reasons": source, "selector": SELECTOR | {"steps": 2}, "ranker": ranker},
        "cot": {"ranker": ranker | {"chain_of_thought": True}},
    }
    changes = {
        "llm.model": f"local/{SMALL_LLM}",
        "users.per_cohort": 1,
        "recommender.epochs": 1,
        "methods": methods,
    }
    run = cfxkit.run(
        EXAMPLES / "causalx.toml",
        overrides=changes | {"candidates.size": 4, "evaluate.metrics": ["llm_support"]},
    )
    assert [(row.status, bool(row.reasons)) for row in run.explanations] == [
        ("found", True),
        ("found", False),
    ]
    # So small a model may give any grade. This shows only that its answer could be read as one.
    assert not np.isnan(run.metric("m", "llm_support").value)
    editor = ReasonEditor(run)
    row = run.explanations[0]
    data = cfxkit.Dataset.load(run.folder / "data.safetensors")
    wish = f"Only wants to see {data.titles[data.item_index[row.ranking[-1]]]}"
    assert editor.rank(row.user, add=wish).ranking[0] == row.ranking[-1]
    nonsense = editor.rank(row.user, add="qwzx blorp")
    assert (nonsense.ranking, nonsense.support) == (row.ranking, row.support)
    alone = editor.rank(row.user, drop=row.reasons, add="qwzx blorp")
    assert alone.support == {}
    assert alone.text.startswith("“qwzx blorp” matches no known reason.")
    assert alone.text.endswith("does not follow from your reasons.")


@pytest.mark.slow
def test_the_authors_reasons_for_cds(shared):
    folder = shared / "data" / "causalx" / "Amazon_CDs_and_Vinyl_small"
    reasons = {"use": "file", "path": folder / "openai_reasons.jsonl"}
    run = cfxkit.run(
        EXAMPLES / "causalx-cds.toml",
        interactions=folder / f"{folder.name}.inter",
        items=folder / f"{folder.name}.item",
        overrides={
            "methods": {"m": {"reasons": reasons}, "random": {"reasons": reasons, "selector": "random"}}
        },
    )
    hits = {
        name: run.metric(name, "hit@1").value for name in ("m", "random", "model:neumf", "model:popularity")
    }
    assert hits["m"] > max(2 * hits["random"], 0.9 * hits["model:neumf"], hits["model:popularity"])
