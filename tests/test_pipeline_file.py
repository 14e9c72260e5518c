from pathlib import Path

import pytest

import cfxkit
from cfxkit.pipeline.document import overridden, parse_override


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("sed", 1, "sed: unknown key. Did you mean 'seed'"),
        ("seed", "1", "seed: expected integer"),
        ("recommender.epochs", "10", "recommender.epochs: expected integer, got '10'"),
        ("recommender.epochs", 2.0, "expected integer"),
        ("recommender.epochs", True, "expected integer"),
        ("recommender.epochs", 0, "must be >= 1"),
        ("recommender.hidden", [8, "4"], "expected list of integer"),
        ("recommender.learning_rate", float("nan"), "finite"),
        ("recommender.use", "nuemf", "Did you mean 'neumf'"),
        ("data.split", "leave_last", "Did you mean 'leave-last'"),
        ("data.items", "nowhere.csv", "data.items: no such file"),
        ("data.columns", {"usr": "user"}, "unknown role 'usr'. Did you mean 'user'"),
        ("data.columns", {"user": "usr"}, "has no column 'usr'. Did you mean 'user'"),
        ("data.min_rating", 6, "No interactions are left after min_rating = 6"),
        ("data.k_core", 99, "No interactions are left after k_core = 99"),
        ("users.ids", ["u1", "nobody"], "unknown user 'nobody'"),
        ("users.ids", [7], "expected list of string"),
        ("users.cohort", ["niche"], "Did you mean 'cohorts'"),
        ("users.cohorts", "niche", "expected a list"),
        ("users.per_cohort", 5, "needs users.cohorts"),
        ("users.max_history", 1, "No users are left after max_history = 1"),
        ("users", {"ids": ["u1"], "cohorts": ["niche"]}, "cannot be combined"),
        ("methods", {}, "methods: missing"),
        ("methods.other", {}, "methods.other.generator: missing"),
        ("methods.accent.generator.kk", 3, "generator.kk: unknown key. Did you mean 'k'"),
        ("methods.accent.generator", "top-popular", "either size_from"),
        ("methods.other.generator", {"use": "random", "size_from": "acent"}, "Did you mean 'accent'"),
        ("methods.other.generator", {"use": "random", "size_from": "other"}, "wait for each other"),
        ("evaluate.metric", ["epd"], "Did you mean 'metrics'"),
        ("evaluate.metrics", ["epd", "epd"], "listed twice"),
        ("evaluate.baseline", "acent", "Did you mean 'accent'"),
    ],
)
def test_each_mistake_is_named(pipeline, key, value, message):
    with pytest.raises(cfxkit.InputError, match=message):
        cfxkit.check(pipeline, overrides={key: value})


def test_all_mistakes_are_reported_at_once(pipeline):
    mistakes = {
        "data.splt": "none",
        "recommender.epochs": "x",
        "recommender.patience": -1,
        "evaluate.metrics": ["pdz"],
    }
    with pytest.raises(cfxkit.InputError, match="4 problems") as raised:
        cfxkit.check(pipeline, overrides=mistakes)
    assert all(key in str(raised.value) for key in mistakes)


def test_paths_are_relative_to_the_file(pipeline):
    Path("project").mkdir()
    pipeline["data"]["interactions"].to_csv("project/log.csv")
    text = 'recommender = "neumf"\ndata.interactions = "log.csv"\nmethods.a.generator = "accent"\n'
    Path("project/pipeline.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    plan = cfxkit.check("project/pipeline.toml")
    assert (plan.data["users"], plan.cohorts, plan.llm_calls) == (60, {"all": 60}, 0)
    assert plan.seconds > 0


def test_overrides_reach_into_names_and_lists_and_leave_the_original():
    document = {"m": {"generator": "accent", "filters": ["random"]}}
    texts = ["m.generator.k=3", "m.filters.0.drop = 2", "data.split=none", 'm."a.b"=["7"]']
    assert overridden(document, dict(map(parse_override, texts))) == {
        "m": {
            "generator": {"use": "accent", "k": 3},
            "filters": [{"use": "random", "drop": 2}],
            "a.b": ["7"],
        },
        "data": {"split": "none"},
    }
    assert document == {"m": {"generator": "accent", "filters": ["random"]}}
