"""What release 0.3.0 wrote must open whole, and give the answers that it gave then."""

import csv
import json
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import attrs
import pytest

import cfxkit

RELEASE = Path(__file__).with_name("released") / "0.3.0"
ANSWERS = json.loads((RELEASE / "answers.json").read_text())
MODELS = list(ANSWERS["models"])


def stored_rows(name):
    return [json.loads(line) for line in (RELEASE / name / "explanations.jsonl").read_text().splitlines()]


def stored_config(name):
    return json.loads((RELEASE / name / "manifest.json").read_text())["config"]


def assert_rows_match(rows, stored):
    """Later releases may add fields."""
    assert len(stored) > 0
    for row, expected in zip(rows, stored, strict=True):
        fields = attrs.asdict(row)
        assert {name: fields[name] for name in expected} == expected


def assert_same_list(recommendations, expected):
    """Items that tie may stand in any order."""
    assert recommendations.scores == pytest.approx(list(expected.values()), rel=1e-3, abs=1e-5)
    last_score = min(expected.values())
    for item, score in zip(recommendations.items, recommendations.scores, strict=True):
        assert score == pytest.approx(expected.get(item, last_score), rel=1e-3, abs=1e-5)


@pytest.fixture
def released_cache(monkeypatch):
    """The release's LLM answers. They are keyed by its server's address, which must never be called."""
    cfxkit.cache_folder().mkdir(parents=True, exist_ok=True)
    shutil.copy(RELEASE / "llm.sqlite", cfxkit.cache_folder())
    llm = stored_config("reasons")["llm"]
    connect = socket.socket.connect
    attempts = []

    def connect_elsewhere_only(client, address):
        if address[1] == urlsplit(llm["api_base"]).port:
            attempts.append(address)
            raise ConnectionRefusedError
        connect(client, address)

    monkeypatch.setattr(socket.socket, "connect", connect_elsewhere_only)
    yield {"model": llm["model"], "api_base": llm["api_base"], "retries": 0}
    assert not attempts


@pytest.mark.parametrize("name", [*MODELS, "reasons"])
def test_a_folder_opens_with_all_its_tables(name):
    run = cfxkit.open_run(RELEASE / name)
    assert_rows_match(run.explanations, stored_rows(name))
    assert_rows_match(run.metrics, json.loads((RELEASE / name / "metrics.json").read_text()))


def test_a_folder_keeps_its_comparisons():
    stored = json.loads((RELEASE / "reasons" / "comparisons.json").read_text())
    assert_rows_match(cfxkit.open_run(RELEASE / "reasons").comparisons, stored)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_the_answers_that_it_gave(name):
    # ACCENT is a published search, so its answers stay as they are.
    questions = cfxkit.Questions(RELEASE / name, generator="accent")
    for user, expected in ANSWERS["models"][name].items():
        assert_same_list(questions.recommend(user), expected["recommend"])
        assert_same_list(questions.what_if(user, expected["without"]), expected["what_if"])
        first, second, *_ = expected["recommend"].values()
        if first == second:  # the release explained the winner of a tie
            assert questions.why(user).recommended is None
        else:
            assert_rows_match([questions.why(user)], [expected["why"]])


def test_runs_compare_as_they_did():
    compared = cfxkit.compare([RELEASE / name for name in MODELS])
    values = {(row.method, row.metric): row.value for row in compared.metrics}
    expected = {(row["method"], row["metric"]): row["value"] for row in ANSWERS["compared"]}
    assert {key: values[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("name", ["neumf-bce", "reasons"])
def test_a_folder_exports(name):
    cfxkit.export(RELEASE / name, "out")
    with Path("out/explanations.csv").open(encoding="utf-8-sig", newline="") as file:
        exported = [(row["method"], row["user"], row["text"]) for row in csv.DictReader(file)]
    assert exported == [(row["method"], row["user"], row["text"]) for row in stored_rows(name)]
    assert stored_rows(name)[0]["method"] in Path("out/report.html").read_text("utf-8")


def pipeline_like(name):
    config = stored_config(name)
    data = {"interactions": RELEASE / "log.csv", "items": RELEASE / "items.csv", "split": "leave-last"}
    return {
        "data": data,
        "recommender": {key: value for key, value in config["recommender"].items() if value is not None},
        "users": {"ids": config["users"]["ids"]},
        "methods": {"accent": {"generator": "accent"}},
        "evaluate": {"verify": "none"},
    }


@pytest.mark.parametrize("name", ["neumf-bce", "neumf-mse"])
def test_saved_neumf_weights_serve_a_new_run(name):
    pipeline = pipeline_like(name)
    # Training would give another model, as the seed differs.
    overrides = {"recommender.weights": RELEASE / name / "model.safetensors", "seed": 1}
    questions = cfxkit.Questions(cfxkit.run(pipeline, overrides=overrides))
    for user, expected in ANSWERS["models"][name].items():
        assert_same_list(questions.recommend(user), expected["recommend"])


@pytest.mark.parametrize("method", ["similarity", "llm"])
def test_reasons_can_be_edited_without_a_call(released_cache, method):
    editor = cfxkit.ReasonEditor(RELEASE / "reasons", method, llm=released_cache)
    for user, ranking in ANSWERS["edited"]["rankings"][method].items():
        assert editor.rank(user).ranking == editor.original(user).ranking
        assert editor.rank(user, drop=0, add=ANSWERS["edited"]["added"]).ranking == ranking


def test_cached_profiles_serve_a_new_run_without_a_call(released_cache):
    pipeline = pipeline_like("reasons")
    cfxkit.run(pipeline)  # a run that has to train would first greet the server
    filtered = {"filters": [{"use": "llm-profile", "shortlist": 2}], "generator": "accent"}
    run = cfxkit.run(pipeline | {"llm": released_cache, "methods": {"filtered": filtered}})
    stored = [row for row in stored_rows("reasons") if row["method"] == "filtered"]
    assert run.manifest["llm_calls"] == 0
    assert [row.filters[0].profile for row in run.explanations] == [
        row["filters"][0]["profile"] for row in stored
    ]
    assert all(row.filters[0].profile.startswith("This person likes") for row in run.explanations)
