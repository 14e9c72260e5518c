"""Whole runs through the Python API."""

import json
import shutil
from pathlib import Path

import pytest
from samples import odd_log, stages

import cfxkit


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def of(run, method):
    return [row for row in run.explanations if row.method == method]


def test_the_folder_follows_the_contract(pipeline):
    pipeline["methods"]["fia"] = {"generator": "fia"}
    run = cfxkit.run(pipeline, out="out")
    assert {"explanations.jsonl", "metrics.json", "manifest.json", "report.html", "model.safetensors"} < {
        *contents("out")
    }
    rows = [json.loads(line) for line in Path("out/explanations.jsonl").read_text("utf-8").splitlines()]
    assert len(rows) == 120
    assert (
        " ".join(sorted(rows[0])) == "added aim cited cohort enough evidence filtered filters holds "
        "importance leave_top leaving method rank rank_alone rank_without recommended "
        "removed replacement status text thin user"
    )
    metrics = json.loads(Path("out/metrics.json").read_text(), parse_constant=pytest.fail)
    assert all(set(row) == {"method", "cohort", "metric", "value", "low", "high", "n"} for row in metrics)
    assert run.metric("accent", "found_rate").value == sum(row["status"] == "found" for row in rows[:60]) / 60
    assert {(row.method, row.baseline) for row in run.comparisons} == {("fia", "accent")}
    assert (run.manifest["format"], run.manifest["config"]["recommender"]["negatives"]) == (1, 4)
    assert ("generate", "accent") in stages(run, cached=False)
    assert len(run.frame("metrics")) == len(metrics)
    shutil.move("out", "moved")
    assert cfxkit.open_run("moved").explanations == run.explanations


def test_sets_come_from_the_history_and_recommendations_from_outside_it(pipeline):
    histories = pipeline["data"]["interactions"].groupby("user")["item"].agg(set)
    found = [
        row for row in cfxkit.run(pipeline, overrides={"data.split": "none"}).explanations if row.removed
    ]
    assert len(found) > 30
    for row in found:
        assert set(row.removed) <= histories[row.user]
        assert len({row.recommended, row.replacement} - histories[row.user]) == 2
        assert (row.evidence, row.holds) == ("estimated", None)
        assert "unchecked estimate" in row.text


def test_baselines_match_another_methods_sizes(pipeline):
    pipeline["methods"] = {
        "popular": {"generator": {"use": "top-popular", "size_from": "accent"}},
        "random": {"generator": {"use": "random", "size_from": "accent"}},
        **pipeline["methods"],
    }
    run, log = cfxkit.run(pipeline, overrides={"data.split": "none"}), pipeline["data"]["interactions"]
    counts = log["item"].value_counts()
    for accent, popular, random in zip(
        *(of(run, name) for name in ("accent", "popular", "random")), strict=True
    ):
        assert len(accent.removed) == len(popular.removed) == len(random.removed)
        assert sorted(counts[popular.removed]) == sorted(
            counts[log["item"][log.user == accent.user]].nlargest(len(accent.removed))
        )
        assert (popular.replacement, popular.evidence, random.evidence) == (None, "none", "none")
        assert not popular.removed or all("no effect" in row.text for row in (popular, random))


def test_filters_narrow_only_what_may_be_removed(pipeline):
    pipeline["methods"]["few"] = {"generator": "accent", "filters": ["random", {"use": "random", "drop": 2}]}
    pipeline["methods"]["most"] = {"generator": "accent", "filters": [{"use": "random", "drop": 99}]}
    run, lengths = cfxkit.run(pipeline), pipeline["data"]["interactions"].groupby("user").size() - 2
    for plain, few, most in zip(*(of(run, name) for name in pipeline["methods"]), strict=True):
        assert plain.recommended == few.recommended == most.recommended
        assert (len(few.filtered), len(most.filtered)) == (3, lengths[plain.user] - 1)
        assert not set(few.filtered) & set(few.removed)
    assert "none_found" in {row.status for row in of(run, "most")}


def test_cohorts_are_limited_and_measured_apart(pipeline):
    pipeline["users"] = {"cohorts": ["niche", "blockbuster"], "per_cohort": 4, "max_history": 11}
    run, lengths = cfxkit.run(pipeline), pipeline["data"]["interactions"].groupby("user").size() - 2
    assert [run.metric("accent", "found_rate", cohort).n for cohort in ("all", "niche", "blockbuster")] == [
        8,
        4,
        4,
    ]
    assert all(lengths[row.user] <= 11 for row in run.explanations)


@pytest.mark.parametrize("objective", ["bce", "mse"])
def test_users_with_one_item_or_all_or_all_but_one_get_a_status(pipeline, objective):
    overrides = {"data.split": "none", "recommender.objective": objective}
    for ids in (["one", "all", "nearly"], ["all"]):
        run = cfxkit.run(pipeline, interactions=odd_log(), overrides={**overrides, "users.ids": ids})
        rows = {row.user: row for row in run.explanations}
        assert (rows["all"].status, rows["all"].recommended) == ("none_found", None)
        if "one" in ids:
            assert rows["one"].removed in ([], ["i0"])
            assert (rows["nearly"].status, rows["nearly"].recommended) == ("none_found", "i0")
    assert run.metric("accent", "epd").value is None


def test_batch_size_and_other_users_change_nothing(pipeline, monkeypatch):
    pipeline["methods"]["random"] = {"generator": {"use": "random", "size": 2}, "filters": ["random"]}
    whole = cfxkit.run(pipeline, out="whole").explanations
    monkeypatch.setattr("cfxkit.engine.batches.USERS_PER_BATCH", 7)
    monkeypatch.setattr("cfxkit_accent.generators.Accent.batch_users", 7)
    monkeypatch.setenv("CFXKIT_CACHE", "another")
    assert cfxkit.run(pipeline, out="batched").explanations == whole
    assert cfxkit.run(pipeline, overrides={"users.ids": ["u7"]}).explanations == [
        r for r in whole if r.user == "u7"
    ]


def test_the_cache_goes_by_content(pipeline):
    log = pipeline["data"]["interactions"]
    log.to_csv("a.csv")
    first = cfxkit.run(pipeline, interactions="a.csv", out="first")
    assert not stages(first, cached=True)

    shutil.copy("a.csv", "b.csv")
    again = cfxkit.run(pipeline, interactions="b.csv", out="again")
    assert stages(again, cached=False) == [("metrics", None), ("report", None)]
    assert (again.explanations, again.metrics) == (first.explanations, first.metrics)

    deeper = cfxkit.run(pipeline, interactions="a.csv", overrides={"methods.accent.generator.k": 6})
    assert [name for name, _ in stages(deeper, cached=True)] == ["data", "train", "accuracy"]

    log[1:].to_csv("a.csv")
    assert not stages(cfxkit.run(pipeline, interactions="a.csv"), cached=True)


def test_damaged_cache_entries_are_recomputed(pipeline):
    first = cfxkit.run(pipeline, out="first")
    for file in Path("cache").glob("*/*/*.*"):
        file.write_bytes(file.read_bytes()[:-9])
    second = cfxkit.run(pipeline, out="second")
    assert not stages(second, cached=True)
    assert second.explanations == first.explanations
    assert stages(cfxkit.run(pipeline, out="third"), cached=True)


def test_a_folder_is_found_done_or_completed_but_never_taken_over(pipeline):
    cfxkit.run(pipeline, out="out")
    before = contents("out")
    cfxkit.run(pipeline, out="out")
    with pytest.raises(cfxkit.InputError, match="holds a different run"):
        cfxkit.run(pipeline, out="out", overrides={"seed": 1})
    assert contents("out") == before

    Path("out/report.html").unlink()
    cfxkit.run(pipeline, out="out")
    assert contents("out").keys() == before.keys()
    assert contents("out")["explanations.jsonl"] == before["explanations.jsonl"]


@pytest.mark.parametrize("out", ["mine", "mine/manifest.json", "mine/manifest.json/below"])
def test_other_peoples_files_are_left_alone(pipeline, out):
    Path("mine").mkdir()
    Path("mine/manifest.json").write_text("{}")
    with pytest.raises(cfxkit.InputError, match="--out"):
        cfxkit.run(pipeline, out=out)
    assert contents("mine") == {"manifest.json": b"{}"}


def test_an_interrupted_run_leaves_no_half_files_and_resumes(pipeline, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("cfxkit.results.folder._write_json", interrupt)
        cfxkit.run(pipeline, out="out")
    assert set(contents("out").values()) == {b""}
    assert ("train", None) in stages(cfxkit.run(pipeline, out="out"), cached=True)
