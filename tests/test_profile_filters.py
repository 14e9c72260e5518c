"""`llm-profile` and `embedding`, in whole runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from attrs import frozen
from llm_server import completion, failure, topics
from samples import EXAMPLES, SMALL_LLM, TOPICS, dataset, plugin, stages, taste_items, taste_log
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer, models, pre_tokenizers

import cfxkit
from cfxkit.base.progress import Progress
from cfxkit.cli import main
from cfxkit.llm.embedder import DEFAULT_EMBEDDER, embed

USERS = ["u0", "u1", "u2"]


@pytest.fixture(scope="module")
def encoder():
    return SentenceTransformer(DEFAULT_EMBEDDER)


@pytest.fixture
def filtered(pipeline, server):
    """Runs the pipeline with these filters."""
    pipeline["data"]["items"] = taste_items()
    pipeline |= {"llm": dict(server.settings), "users": {"ids": USERS}}

    def run(*filters, command=cfxkit.run, **options):
        pipeline["methods"] = {"m": {"filters": list(filters), "generator": "accent"}}
        return command(pipeline, **options)

    return run


def history(user):
    return taste_log().query("user == @user")["item"].tolist()[:-2]


def line(item):
    return f"Volume {item[1:]}: A book about {TOPICS[int(item[1:]) % 3]}."


def greedy(items, drop, profile):
    """Equations 2 to 4, one item at a time."""
    items, drops = list(items), []
    for _ in range(drop):
        base, shifts = profile(items), []
        for gone in items:
            other = profile([item for item in items if item != gone])
            shifts.append(1 - base @ other / np.linalg.norm(base) / np.linalg.norm(other))
        oldest_of_the_best = np.argmax(np.array(shifts) > max(shifts) - 5e-7)
        drops.append((items.pop(oldest_of_the_best), pytest.approx(max(shifts), abs=1e-4)))
    return drops


def drops(row):
    return [(drop.item, drop.shift) for drop in row.filters[0].dropped]


def test_llm_profile_is_the_paper_s_algorithm_at_the_stated_cost(filtered, server, encoder):
    server.respond = lambda prompt: completion(prompt.replace("A book about", "").replace("Volume", ""))
    table = {"use": "llm-profile", "drop": 2, "prompt": "$items"}
    run = filtered(table)

    def words(items):
        return (
            "\n".join(f"- {line(item)}" for item in items).replace("A book about", "").replace("Volume", "")
        )

    for row in cfxkit.open_run(run.folder).explanations:
        own = history(row.user)
        assert drops(row) == greedy(own, 2, lambda items: encoder.encode(words(items)))
        assert row.filters[0].profile == words(own)
        assert row.filters[0].dropped[-1].profile == words(item for item in own if item not in row.filtered)
        assert not set(row.filtered) & set(row.removed)
    calls = sum(2 * len(history(user)) for user in USERS)
    assert filtered(table, command=cfxkit.check).llm_calls == calls == len(server.requests)
    assert run.manifest["llm_calls"] == calls
    assert run.manifest["llm"]["openai/test"]["prompt_tokens"] == 7 * calls


def test_embedding_is_the_same_algorithm_on_mean_vectors(filtered, server, encoder):
    vectors = {item: encoder.encode(line(item)) for item in taste_items()["item"]}
    for row in filtered({"use": "embedding", "drop": 3}).explanations:
        assert drops(row) == greedy(history(row.user), 3, lambda items: sum(map(vectors.get, items)))
    assert not server.requests


@pytest.mark.parametrize("table", ["embedding", "llm-profile", {"use": "llm-profile", "shortlist": 2}])
def test_a_planted_item_is_found(filtered, pipeline, table):
    items = [f"i{item}" for item in (0, 3, 6, 1, 9, 12, 15, 18)]
    planted = pd.DataFrame({"user": "pirate", "item": items, "rating": 5, "timestamp": range(8)})
    pipeline["data"]["interactions"], pipeline["users"] = (
        pd.concat([taste_log(), planted]),
        {"ids": ["pirate"]},
    )
    assert filtered(table).explanations[0].filtered == ["i1"]


def test_a_shortlist_bounds_the_calls_and_a_long_one_changes_nothing(filtered, server):
    table = {"use": "llm-profile", "drop": 2}
    short = table | {"shortlist": 2}
    assert filtered(short).manifest["llm_calls"] == filtered(short, command=cfxkit.check).llm_calls == 3 * 5
    assert filtered(table | {"shortlist": 99}).explanations == filtered(table).explanations


def test_a_second_run_makes_no_call_even_for_another_model_and_seed(filtered, pipeline, server):
    first = filtered({"use": "llm-profile", "drop": 2})
    server.stop()
    pipeline["recommender"]["epochs"] = 3
    assert ("filter", "m") in stages(filtered({"use": "llm-profile", "drop": 2}), cached=True)
    again = filtered({"use": "llm-profile", "drop": 2}, overrides={"seed": 1})
    assert again.manifest["llm_calls"] == 0
    assert [row.filters for row in again.explanations] == [row.filters for row in first.explanations]


def test_no_filter_empties_a_history(filtered):
    for names in (["llm-profile"], ["embedding"], ["random", "embedding", "llm-profile"]):
        for row in filtered(*({"use": name, "drop": 99} for name in names)).explanations:
            assert len(row.filtered) == len(history(row.user)) - 1


def test_a_failure_marks_its_user_and_the_next_run_fixes_it(filtered, server):
    (item, *_) = set(history("u1")) - set(history("u0")) - set(history("u2"))
    server.respond = lambda prompt: completion("", "length") if line(item) in prompt else topics(prompt)
    run = filtered("llm-profile")
    assert [row.status == "error" for row in run.explanations] == [False, True, False]
    assert "cut short" in run.explanations[1].text
    assert "m failed for 1 of the users" in (run.folder / "report.html").read_text("utf-8")
    server.respond = topics
    fixed = filtered("llm-profile")
    assert (fixed.folder, fixed.manifest["llm_calls"]) == (run.folder, len(history("u1")))
    assert all(row.filtered for row in fixed.explanations)


@frozen(kw_only=True)
class Oracle(cfxkit.AsksLLM):
    def demand(self, users, context):
        return cfxkit.Demand.of(cfxkit.Prompt("x" * 400, 10), len(users))

    def generate(self, queries, context):
        answers = context.llm.ask([cfxkit.Prompt(f"user {query.user}", 10) for query in queries])
        return [cfxkit.Proposal(error=answer.error) for answer in answers]


@pytest.mark.parametrize(
    "method", [{"filters": ["llm-profile"], "generator": "accent"}, {"generator": "oracle"}]
)
def test_a_bad_key_stops_the_run_before_training(filtered, pipeline, server, method):
    server.respond = lambda prompt: failure(401)
    pipeline["methods"] = {"first": {"generator": "accent"}, "m": method}
    with pytest.raises(cfxkit.InputError, match="refused the key"):
        cfxkit.run(pipeline, plugins=[plugin(counterfactual_generators={"oracle": Oracle})])
    assert len(server.requests) == 1
    assert not list(Path("cache").rglob("train*"))


@pytest.mark.parametrize(
    "method", [{"filters": ["llm-profile"], "generator": "accent"}, {"generator": "oracle"}]
)
def test_a_server_that_fails_every_call_stops_the_run_before_training(filtered, pipeline, server, method):
    server.respond = lambda prompt: failure(400, "no such model here")
    pipeline["methods"] = {"m": method}
    with pytest.raises(cfxkit.InputError, match="no such model here"):
        cfxkit.run(pipeline, plugins=[plugin(counterfactual_generators={"oracle": Oracle})])
    assert len(server.requests) <= 5
    assert not list(Path("cache").rglob("train*"))


def test_a_filter_s_own_address_gets_neither_the_usual_key_nor_the_pipeline_s(
    filtered, pipeline, server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-456")
    monkeypatch.setenv("MINE", "secret-123")
    pipeline["llm"]["api_key_env"] = "MINE"
    filtered({"use": "llm-profile", "shortlist": 1, "api_base": server.address.replace("v1", "elsewhere")})
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer none"}


def test_tokens_and_price_are_stated(filtered, pipeline):
    pipeline["methods"] = {name: {"generator": "oracle"} for name in "ab"}
    pipeline["llm"]["model"] = "openai/gpt-4o-mini"
    (expected,) = cfxkit.check(pipeline, plugins=[plugin(counterfactual_generators={"oracle": Oracle})]).llms
    assert (expected.calls, expected.prompt_tokens, expected.answer_tokens) == (3, 300, 30)
    assert expected.dollars == pytest.approx((300 * 0.15 + 30 * 0.6) / 1e6)


def test_too_many_remote_calls_are_refused_at_the_start(filtered, pipeline, server):
    del pipeline["users"]
    table = {"use": "llm-profile", "drop": 9}
    plan = filtered(table, command=cfxkit.check)
    assert "max_calls is 2,000" in plan.refusal
    with pytest.raises(cfxkit.InputError, match=f"--set llm.max_calls={plan.llm_calls}"):
        filtered(table)
    assert not server.requests
    del pipeline["llm"]
    assert filtered(table, command=cfxkit.check).refusal is None


def test_a_component_s_own_model_gets_the_key_only_at_the_same_server(
    filtered, pipeline, server, monkeypatch
):
    monkeypatch.setenv("MINE", "secret-123")
    pipeline["llm"]["api_key_env"] = "MINE"
    filtered({"use": "llm-profile", "shortlist": 1, "model": "openai/big"})
    assert (server.requests[-1]["model"], server.headers[-1]["Authorization"]) == ("big", "Bearer secret-123")
    filtered({"use": "llm-profile", "shortlist": 1, "api_base": server.address.replace("v1", "elsewhere")})
    assert (server.requests[-1]["model"], server.headers[-1]["Authorization"]) == ("test", "Bearer none")
    assert not any(b"secret-123" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_a_long_history_is_cut_to_its_newest_items(filtered, pipeline, server):
    pipeline["data"]["items"]["description"] += " word" * 500
    pipeline |= {"users": {"ids": ["u0"]}, "llm": server.settings | {"context_tokens": 620}}
    filtered({"use": "llm-profile", "words": 10})
    listed = [item for item in history("u0") if line(item) in server.prompts[0]]
    assert listed == history("u0")[-3:]
    assert len(server.requests) == 4
    assert max(map(len, server.prompts)) <= 3 * (620 - 100)


def test_items_without_text_are_never_dropped(filtered, pipeline):
    pipeline["data"]["items"] = taste_items().iloc[:20]
    for name in ("embedding", "llm-profile"):
        dropped = [item for row in filtered({"use": name, "drop": 99}).explanations for item in row.filtered]
        assert dropped
        assert all(int(item[1:]) < 20 for item in dropped)
    del pipeline["data"]["items"]
    with pytest.raises(cfxkit.InputError, match="need titles or descriptions"):
        filtered("embedding")


def test_the_end_of_a_long_text_counts(encoder):
    start = "The weather was fine and nothing much happened. " * 40
    texts = [start + f"It is all about {topic}. " * 30 for topic in TOPICS[:2]]
    np.testing.assert_allclose(*encoder.encode(texts), atol=1e-5)
    vectors = cfxkit.Context(dataset(taste_log())).embed([*texts, *TOPICS[:2], ""])
    assert (vectors[:2] @ vectors[2:4].T).argmax(1).tolist() == [0, 1]
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"llm.api_key": "sk-123456"}, "Did you mean 'api_key_env'"),
        ({"llm.api_key_env": "sk-123456"}, "not the key"),
        ({"llm.api_base": "http://me:sk-123456@localhost/v1"}, "no password"),
        ({"llm.api_base": "localhost:8000"}, "expected an address"),
        ({"llm.extra_body": {"auth": {"api_key": "sk-123456"}}}, "must hold no key"),
        ({"llm.model": "qwen-from-nowhere"}, "knows no provider"),
        ({"llm.model": "local/a/b"}, "api_base.* do not apply"),
        ({"llm": {"model": "local/./missing"}}, "neither a folder"),
        ({"methods.m.filters.0.prompt": "Describe {items}"}, r"must contain \$items"),
        ({"methods.m.filters.0.prompt": "$itms"}, "Did you mean 'items'"),
        ({"methods.m.filters.0.prompt": "$items for $5"}, r"Write \$\$"),
    ],
)
def test_mistakes_are_named_without_repeating_a_key(filtered, changes, message):
    with pytest.raises(cfxkit.InputError, match=message) as caught:
        filtered("llm-profile", command=cfxkit.check, overrides=changes)
    assert "sk-123456" not in str(caught.value)


def test_profiles_are_shown_as_text(server, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    server.respond = lambda prompt: completion("<script>x</script> [red]y[/] \x1b[2J \ud800")
    taste_log().to_csv("log.csv")
    taste_items().to_csv("items.csv")
    Path("p.toml").write_text(
        f"""data = {{ interactions = "log.csv", items = "items.csv" }}
        recommender = {{ use = "neumf", epochs = 2 }}
        users.ids = ["u0"]
        llm = {{ model = "openai/test", api_base = "{server.address}" }}
        methods.m = {{ filters = ["llm-profile"], generator = "accent" }}
        evaluate.verify = "none" """
    )
    assert main(["run", "p.toml", "--out", "out"]) == 0
    printed, page = capsys.readouterr(), Path("out/report.html").read_text("utf-8")
    assert "openai/test: up to" in printed.err
    assert "Profile: <script>x</script> [red]y[/]  [2J" in printed.out
    assert "Profile: &lt;script&gt;" in page
    assert all("(shift 0.000)" in text for text in (printed.out, page))


def test_the_example_runs_on_a_real_model():
    small = {"llm.model": f"local/{SMALL_LLM}", "users.per_cohort": 1, "recommender.epochs": 1}
    own = {"use": "llm-profile", "shortlist": 2, "words": 8}
    changes = small | {
        "methods": {"m": {"filters": [own], "generator": "accent"}},
        "evaluate": {"verify": "none"},
    }
    run = cfxkit.run(EXAMPLES / "llm-filter.toml", overrides=changes)
    assert run.manifest["llm_calls"] == 6
    for row in run.explanations[:2]:
        assert len(row.filtered) == 1
        assert len(row.filters[0].profile.split()) >= 5


@pytest.mark.parametrize("example", ["llm-filter-ml-1m", "llm-filter-amazon"])
def test_the_paper_s_settings_are_valid_and_within_their_limits(shared, example):
    files = {
        "llm-filter-ml-1m": {
            "interactions": "ml-1m/ratings.dat",
            "items": "ml-1m/movies.dat",
            "descriptions": "descriptions/ml-1m.csv",
        },
        "llm-filter-amazon": {
            name: f"amazon-video-games-2018/{name}.csv" for name in ("interactions", "items")
        },
    }[example]
    changes = {f"data.{name}": shared / "data" / path for name, path in files.items()}
    plan = cfxkit.check(EXAMPLES / f"{example}.toml", overrides=changes)
    assert (sum(plan.cohorts.values()), plan.refusal) == (500, None)


def test_descriptions_from_a_second_table_follow_the_items_own():
    plots = pd.DataFrame({"movie_id": ["i0", "i2"], "title": "other", "plot": ["Ships sink.", "Stars."]})
    data = dataset(taste_log(), items=taste_items().iloc[:2], descriptions=plots)
    assert [data.describe(data.item_index[f"i{item}"], 9) for item in range(4)] == [
        "Volume 0: A book about pirates. Ships sink.",
        "Volume 1: A book about cooking.",
        "other: Stars.",
        "",
    ]
    with pytest.raises(cfxkit.InputError, match="none of its IDs"):
        dataset(taste_log(), descriptions=plots.assign(movie_id="x"))


def test_a_static_embedder_gives_the_mean_of_its_tokens_vectors(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "east": 1, "north": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(2)
    weights = np.array([[0, 0], [1, 0], [0, 2]], np.float32)
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)]).save(str(tmp_path / "static"))
    texts = ["north", "east east east north north"]
    vectors = embed(texts, str(tmp_path / "static"), Progress(visible=False), "cpu")
    assert vectors == pytest.approx(np.array([[0, 1], [0.6, 0.8]]))
