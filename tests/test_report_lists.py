"""Reports, exports and comparisons of runs that explain several items a user, with unlike claims."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve
from playwright.sync_api import expect
from report_pages import open_report, rendered
from samples import taste_items, taste_log

import cfxkit
from cfxkit import Measurement
from cfxkit.cli.runs import show_comparison, show_run
from cfxkit.report import search_index, tables
from cfxkit.report.findings import findings
from cfxkit.report.set_figures import popularity_spreads, truth_plots
from cfxkit.results.folder import open_data

HOLDING = {"found_rate", "caused_rate", "true_rate", "top1_rate", "placebo_rate", "random_rate"}
TOP = 3


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`mixed` has support and overtaking. In `alone`, the name `verified` goes to a claim of support."""
    folder = tmp_path_factory.mktemp("lists")
    mixed = {"because": "because", "verified": "verified", "short": {"use": "cosine", "max_size": 1}}

    def run(name, top, generators):
        pipeline = {
            "recommender": {"use": "ease", "l2": 5.0},
            "explain": {"top": top},
            "methods": {method: {"generator": generator} for method, generator in generators.items()},
        }
        return cfxkit.run(pipeline, interactions=taste_log(), items=taste_items(), out=folder / name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFXKIT_CACHE", str(folder / "cache"))
        return run("mixed", TOP, mixed), run("alone", 1, {"verified": "because"})


@pytest.fixture
def mixed(runs):
    return runs[0]


def stored(run, method=None):
    lines = (run.folder / "explanations.jsonl").read_text("utf-8").splitlines()
    return [row for row in map(json.loads, lines) if method in (None, row["method"])]


def with_claims(run, method, **changes):
    rows = [evolve(row, **changes) if row.method == method and row.aim else row for row in run.explanations]
    return evolve(run, explanations=rows)


def test_holding_is_tested_only_within_a_kind_of_claim(mixed):
    on_holding = {(test.method, test.baseline) for test in mixed.comparisons if test.metric in HOLDING}
    on_size = {(test.method, test.baseline) for test in mixed.comparisons if test.metric == "size"}
    assert on_holding == {("short", "verified")}
    assert on_size == {("verified", "because"), ("short", "because")}
    assert re.search(r"\* for short on [^.]*caused_rate[^.]* differs from verified", rendered(mixed))


def test_the_findings_rank_holding_only_within_a_kind_of_claim(mixed):
    (ranked,) = [finding for finding in findings(mixed) if "holds most often" in finding.verdict]
    share = np.mean([bool(row["holds"]) for row in stored(mixed, "short")])
    assert ranked.verdict.startswith(
        "“verified” holds most often, among the methods which claim that another"
    )
    assert f"“short” holds for {share:.1%} of recommendations" in ranked.values
    assert "“because”" not in str(ranked)


def test_leaving_the_top_5_and_the_top_10_are_different_claims(mixed):
    run = with_claims(mixed, "verified", aim="leave-top", leave_top=5, replacement=None)
    unlike = with_claims(run, "short", aim="leave-top", leave_top=10, replacement=None)
    alike = with_claims(run, "short", aim="leave-top", leave_top=5, replacement=None)
    assert "holds most often" not in str(findings(unlike))
    assert "most often, among the methods which claim that the recommendation leaves the top 5" in str(
        findings(alike)
    )
    assert [len(truth_plots(run)) for run in (unlike, alike)] == [3, 2]
    assert "<dfn>replacement</dfn>" not in rendered(alike)
    assert "<dfn>leaving the top</dfn>" in rendered(alike)


def test_a_run_of_support_opens_with_counts_falls_and_evidence(runs):
    alone = runs[1]
    rows = stored(alone)
    held = [row for row in rows if row["holds"]]
    assert len(held) > 50
    falls = sorted(row["rank_without"] - row["rank"] for row in held)
    sets = [row for row in rows if row["removed"]]
    first = findings(alone)[0]
    assert first.verdict.startswith(f"“verified” explains {len(held)} of 60 recommendations")
    assert f"the median recommendation falls {falls[(len(falls) - 1) // 2]} place" in first.values
    assert f"{np.mean([row['rank_without'] > 10 for row in held]):.1%} leave the top 10" in first.values
    assert f"enough by themselves in {np.mean([row['enough'] for row in sets]):.1%}" in first.values
    assert f"thin in {np.mean([row['thin'] for row in sets]):.1%}" in first.values
    assert (
        "replacement" not in rendered(alone).partition('id="section-configuration"')[0].partition("<main>")[2]
    )


def test_failed_sets_are_not_counted_as_explained_and_estimates_are_named(runs):
    row = runs[1].explanations[0]
    rows = [
        evolve(row, holds=None, evidence="estimated", rank=1, rank_without=4),
        evolve(row, holds=None, evidence="estimated", rank=2, rank_without=22),
        evolve(row, holds=None, evidence="estimated", rank=3, rank_without=10),
        evolve(row, holds=False, rank=4, rank_without=400),
        evolve(row, status="none_found", holds=None, aim=None, rank_without=None),
    ]
    first = str(findings(evolve(runs[1], explanations=rows))[0])
    assert "explains 3 of 5 recommendations (60.0%)" in first
    assert "falls 7 places, and 33.3% leave the top 10, by an unchecked estimate." in first


def test_the_share_that_noise_displaces_comes_before_the_ranking_of_methods(mixed):
    rates = [
        Measurement("short", "all", "displaced_rate", 0.5, 0.1, 0.9, 4),
        Measurement("verified", "all", "displaced_rate", 0.25, 0.2, 0.3, 60),
    ]
    run = evolve(mixed, metrics=[*mixed.metrics, *rates])
    assert findings(run)[1].verdict == "Training noise alone displaces 25.0% of first recommendations."
    assert "names no better direction" not in rendered(run)


def test_a_users_list_is_in_order_and_the_search_finds_every_row(page, mixed):
    titles = dict(zip(taste_items()["item"], taste_items()["title"], strict=True))
    rows = stored(mixed)
    open_report(page, mixed.folder)
    expect(page.locator("#results h4")).to_have_count(2 * TOP)
    page.get_by_label("User", exact=True).fill("u7")
    listed = sorted((row for row in rows if row["user"] == "u7"), key=lambda row: row["rank"])
    headings = [
        f"{row['rank']}. {titles[row['recommended']]}" for row in listed if row["method"] == "because"
    ]
    expect(page.locator("#results h4")).to_have_text(headings)
    assert page.locator("#results .sentence").all_text_contents() == [row["text"] for row in listed]

    page.get_by_label("User", exact=True).fill("")
    page.get_by_label("Words").fill(titles["i20"])
    wanted = [row for row in rows if "i20" in (row["recommended"], row["replacement"], *row["removed"])]
    users = len({row["user"] for row in wanted})
    assert len(wanted) > users > 1
    expect(page.locator("#count")).to_have_text(f"{len(wanted)} explanations for {users} of 60 users match.")


def test_the_search_covers_added_items_and_those_that_leave(page, mixed):
    row = evolve(mixed.explanations[0], recommended="i1", removed=["i2"])
    rows = [evolve(row, user="u1", added=["i20"]), evolve(row, user="u2", leaving=["i20"]), row]
    Path("report.html").write_text(rendered(evolve(mixed, explanations=rows)), "utf-8")
    open_report(page, Path())
    page.get_by_label("Words").fill("volume 20")
    expect(page.locator("#results h3")).to_have_text(["User u1", "User u2"])


def test_an_index_that_unpacks_too_large_is_sampled(mixed, monkeypatch):
    monkeypatch.setattr(search_index, "_MOST_JSON_BYTES", 30_000)
    assert 1 < search_index.search_index(mixed, open_data(mixed)).users < 60


def test_the_terminal_shows_a_users_whole_list_and_counts_recommendations(mixed, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    show_run(mixed)
    shown = capsys.readouterr().out
    (user,) = re.findall(r"User (\w+), by because", shown)
    texts = [row["text"] for row in stored(mixed, "because") if row["user"] == user]
    assert [text in shown for text in texts] == [True] * TOP
    held = sum(bool(row["holds"]) for row in stored(mixed, "because"))
    assert f"because: Recommendations by outcome: holds {held}" in shown


def test_popularity_counts_each_user_once_with_all_their_items(mixed):
    log = taste_log()
    share = log.groupby("item")["user"].nunique() / log["user"].nunique()
    frame = mixed.frame().query("method == 'because'")
    spreads = dict(popularity_spreads(mixed.explanations, open_data(mixed)))
    advised = frame["recommended"].map(share).groupby(frame["user"], sort=False).mean()
    cited = frame["removed"].map(lambda items: share[items].mean()).groupby(frame["user"], sort=False).mean()
    assert spreads["Recommendations"] == pytest.approx(advised.tolist())
    assert spreads["because"] == pytest.approx(cited.dropna().tolist())


def test_the_csv_holds_each_items_fields_and_nested_ones_as_json(mixed):
    exported = list(csv.DictReader(tables.explanations_csv(mixed, open_data(mixed)).splitlines()))
    assert len(exported) == 3 * 60 * TOP
    for line, row in zip(exported, stored(mixed), strict=True):
        for name in ("removed", "importance", "added", "leaving"):
            assert json.loads(line[name]) == row[name]
        for name in ("rank", "recommended", "aim", "rank_without", "rank_alone", "enough", "thin"):
            assert line[name] == ("" if row[name] is None else str(row[name]))


def test_awkward_ids_stay_whole_and_start_no_formula(mixed):
    awkward = ['=1+1,"x"', "@a;b"]
    row = evolve(mixed.explanations[0], added=awkward, replacement=awkward[0], importance={awkward[1]: -1.5})
    text = tables.explanations_csv(evolve(mixed, explanations=[row]), open_data(mixed))
    (line,) = csv.DictReader(text.splitlines())
    assert json.loads(line["added"]) == awkward
    assert json.loads(line["importance"]) == {"@a;b": -1.5}
    assert not any(cell.startswith(("=", "@", "+", "-")) for cell in line.values())


def test_compare_tests_no_holding_across_kinds_and_says_that_top_differs(runs, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    comparison = cfxkit.compare(runs)
    tested = {test.metric for test in comparison.comparisons}
    assert "size" in tested
    assert not tested & HOLDING
    assert comparison.differences["explain.top"] == [TOP, 1]
    show_comparison(comparison)
    shown = capsys.readouterr().out
    assert "top is 3 in mixed, 1 in alone" in shown
    assert "claims differ in kind" in shown

    backwards = cfxkit.compare(runs[::-1]).comparisons
    pairs = {(test.method, test.baseline) for test in backwards if test.metric in HOLDING}
    assert pairs == {("mixed/because", "alone/verified")}
    assert not any("top is" in note for note in cfxkit.compare([runs[0], runs[0]]).notes)


def test_pushing_out_one_item_or_two_are_different_claims(mixed):
    claim = {"aim": "leave-top", "leave_top": 5, "replacement": None}
    run = with_claims(mixed, "verified", **claim, leaving=["i1"])
    found = str(findings(with_claims(run, "short", **claim, leaving=["i1", "i2"])))
    assert "holds most often" not in found
    assert "2 or more items leave the top 5" in found
