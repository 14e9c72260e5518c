"""The report and its exports, and what they show in a browser."""

import csv
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from attrs import frozen
from playwright.sync_api import expect
from report_pages import open_report
from samples import HOSTILE, HOSTILE_NAME
from scipy.stats import binomtest

import cfxkit
from cfxkit.cli import main
from cfxkit.report import search_index, tables
from cfxkit.report.findings import findings
from cfxkit.report.ranking_figures import trajectories
from cfxkit.report.set_figures import popularity_spreads
from cfxkit.results.folder import open_data

RELEASED = Path(__file__).parent / "released"
SHOWN = " ".join(HOSTILE.split())


def rows_of(run, method):
    return [row for row in run.explanations if row.method == method]


def test_the_findings_name_the_best_method_and_test_it_against_the_runner_up(pipeline):
    pipeline["recommender"] = {"use": "ease", "l2": 5.0}
    pipeline["methods"] = {
        "chance": {"generator": {"use": "random", "size_from": "best"}},
        "short": {"generator": {"use": "cosine", "max_size": 1}},
        "best": {"generator": "verified"},
    }
    run = cfxkit.run(pipeline)
    holds = {name: np.array([bool(row.holds) for row in rows_of(run, name)]) for name in pipeline["methods"]}
    assert holds["best"].mean() > holds["short"].mean() > holds["chance"].mean()
    truth = str(findings(run)[0])
    assert truth.startswith(f"“best” holds most often. “best” holds for {holds['best'].mean():.1%} of users.")
    gains = int((holds["best"] > holds["short"]).sum())
    changes = int((holds["best"] != holds["short"]).sum())
    assert binomtest(gains, changes).pvalue < 1e-3
    assert f"{holds['short'].mean():.1%} of users, which is significantly worse (p < 0.001)" in truth


def test_the_findings_claim_no_winner_without_evidence(pipeline):
    pipeline["methods"]["twin"] = {"generator": "accent"}
    untested, fit = findings(cfxkit.run(pipeline))
    assert untested.verdict.startswith("Nothing here was tested for truth")
    assert fit.verdict.startswith("No method wins")


def test_the_figures_numbers_follow_from_the_explanations(full_run):
    data = open_data(full_run)
    rows = rows_of(full_run, "causalx")
    expected = np.mean(
        [[row.control_ranking.index(item) + 1 for item in row.ranking] for row in rows], axis=0
    )
    np.testing.assert_allclose(trajectories(rows, "ranking", "control_ranking")["causalx"], expected)

    share = dict(zip(data.item_ids, np.bincount(data.train.items) / data.n_users, strict=False))
    rows = rows_of(full_run, "verified")
    spreads = dict(popularity_spreads(rows, data))
    assert spreads["Recommendations"] == pytest.approx([share[row.recommended] for row in rows])
    assert spreads["verified"] == pytest.approx(
        [np.mean([*map(share.get, row.removed)]) for row in rows if row.removed]
    )


def test_every_section_shows_and_text_stays_text(page, full_run):
    open_report(page, full_run.folder)
    assert page.locator("h2").all_inner_texts() == [
        *(
            "What this run found",
            "Recommender accuracy",
            "Methods",
            "Truth",
            "Popularity",
            "Where sets come from",
        ),
        *(
            "Rank trajectories",
            "Head and tail",
            "Set sizes",
            "Time and cost",
            "Explanations",
            "Configuration",
        ),
    ]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    expect(page.locator("#methods-all thead")).to_contain_text(HOSTILE_NAME)
    expect(page.locator("#llm")).to_contain_text(f"{full_run.manifest['llm_calls']}")
    expect(page.locator("#results")).to_contain_text(f"Profile: {SHOWN}")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#count")).to_have_text("240 explanations for 60 of 60 users match.")
    expect(page.locator("#results")).to_contain_text(f"Profile: {SHOWN}")
    assert (page.locator("script").count(), page.locator("#results img, #results script").count()) == (1, 0)


def test_the_search_works_by_keyboard(page, full_run):
    open_report(page, full_run.folder)
    page.get_by_role("link", name="Explanations").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("VOLUME 3”")
    for key in ("Tab", "Tab", "v"):
        page.keyboard.press(key)
    wanted = [row for row in rows_of(full_run, "verified") if "volume 3”" in row.text.lower()]
    assert 1 < len(wanted) < 60
    expect(page.locator("#count")).to_have_text(
        f"{len(wanted)} explanations for {len(wanted)} of 60 users match."
    )
    assert page.locator("#results .sentence").all_text_contents() == [row.text for row in wanted[:20]]

    page.get_by_label("Words").fill("")
    expect(page.locator("#results h3")).to_have_count(20)
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator("#results h3")).to_have_count(40)
    page.get_by_label("User", exact=True).fill("u1")
    expect(page.locator("#results h3")).to_have_count(1)


@pytest.mark.parametrize("width", [360, 1400])
def test_nothing_is_wider_than_the_window(page, full_run, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_report(page, full_run.folder)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_downloads_are_the_exported_files(page, full_run):
    cfxkit.export(full_run, "files")
    open_report(page, full_run.folder)
    for name in ("methods-all.csv", "head-and-tail.tex", "truth.svg"):
        with page.expect_download() as download:
            page.get_by_label(f"Download {name}").press("Enter")
        assert Path(download.value.path()).read_bytes() == Path("files", name).read_bytes()


@frozen
class Oldest:
    """Whether a set has <the> oldest item."""

    @cfxkit.per_user
    def per_user(self, outcome, context):
        return context.data.train.of(outcome.user)[0] in outcome.removed


def test_sections_appear_only_where_they_apply_and_a_plugins_metric_by_itself(page, pipeline):
    run = cfxkit.run(pipeline, overrides={"data.split": "none", "evaluate.metrics": [Oldest()]})
    open_report(page, run.folder)
    assert not {"Recommender accuracy", "Truth", "Rank trajectories", "Head and tail"} & {
        *page.locator("h2").all_inner_texts()
    }
    expect(page.locator("#methods-all tr").last).to_contain_text(
        f"Oldest {run.metric('accent', 'Oldest').value:#.3g}"
    )
    expect(page.locator("#section-methods .meanings")).to_contain_text(Oldest.__doc__)


def test_a_large_run_is_sampled_to_fit(full_run, monkeypatch):
    data = open_data(full_run)
    whole = search_index.search_index(full_run, data)
    monkeypatch.setattr(search_index, "_MOST_PACKED_BYTES", len(whole.packed) // 3)
    part = search_index.search_index(full_run, data)
    assert whole.users == 60 > part.users > 5
    assert len(part.packed) < len(whole.packed) / 2


def test_exports_hold_the_numbers_and_keep_text_as_text(full_run, capsys):
    assert main(["export", str(full_run.folder), "files"]) == 0
    files = {file.name: file.read_text("utf-8-sig") for file in Path("files").iterdir()}
    rows = list(csv.DictReader(io.StringIO(files["methods-niche.csv"])))
    for row in rows:
        assert float(row["value"]) == full_run.metric(row["method"].lstrip("'"), row["metric"], "niche").value
    assert {row["method"] for row in rows} == {"verified", "filtered", f"'{HOSTILE_NAME}"}
    for name, text in files.items():
        if name.endswith(".csv"):
            assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(text)) for cell in row)
        elif name.endswith(".tex"):
            assert "\\input" not in text and not re.search(r"(?<!\\)[%$#_^]", text)
    labels = [
        element.text
        for element in ElementTree.fromstring(files["sizes.svg"]).iter()
        if element.tag.endswith("text")
    ]
    assert HOSTILE_NAME in labels

    assert main(["export", str(full_run.folder), "files"]) == 2
    assert "is not empty" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@x", "\t=1", " =1", "\r=1"])
def test_no_text_starts_a_formula(text):
    assert list(csv.reader(io.StringIO(tables.as_csv([text], [[-1.5]]), newline=""))) == [
        [f"'{text}"],
        ["-1.5"],
    ]


def test_latex_is_escaped():
    assert tables.escape_latex("[x]* \\y{5%}&_\n") == r"{[}x]{*} \textbackslash{}y\{5\%\}\&\_ "


@pytest.mark.parametrize(
    "folder", [RELEASED / "small-ease", RELEASED / "0.3.0" / "neumf-bce"], ids=lambda folder: folder.name
)
def test_a_released_run_gets_the_report_and_every_command(folder, page, capsys):
    run = cfxkit.open_run(folder)
    cfxkit.export(run, "files")
    open_report(page, Path("files"))
    expect(page.locator("#findings")).to_contain_text("epd")
    assert main(["explain", str(folder), "--user", run.explanations[0].user]) == 0
    assert "Recommendations" in capsys.readouterr().out
    for row in cfxkit.compare([run, run]).metrics:
        assert row.value == pytest.approx(run.metric(row.method.partition("/")[2], row.metric).value)
