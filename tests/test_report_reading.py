"""The report as a reader meets it: its search, its terms, and small screens and pages."""

import copy
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from attrs import evolve
from playwright.sync_api import expect
from report_pages import open_report, rendered
from samples import taste_log

import cfxkit
from cfxkit.cli.runs import show_run
from cfxkit.report.grids import grids_by_section
from cfxkit.report.tables import grid_files

TITLES = ["In & Out", "Ran", "Ransom", "Amélie", "Schindler's List", "Star Wars", "Star Trek", "七人の侍"]
LONG_NAMES = [f"popular-items-of-the-whole-history-{size}" for size in range(1, 8)]
A4_WIDTH = 718
"""In CSS pixels, within margins of 1 cm."""


@pytest.fixture(scope="module")
def wide_run(tmp_path_factory):
    """Seven methods with long names that differ only at the end."""
    folder = tmp_path_factory.mktemp("wide")
    titles = TITLES + [f"Film {number}" for number in range(len(TITLES), 45)]
    items = pd.DataFrame({"item": [f"i{number}" for number in range(45)], "title": titles})
    methods = {
        name: {"generator": {"use": "top-popular", "size": size}} for size, name in enumerate(LONG_NAMES, 1)
    }
    pipeline = {"recommender": "ease", "methods": methods}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFXKIT_CACHE", str(folder / "cache"))
        return cfxkit.run(pipeline, interactions=taste_log(), items=items, out=folder / "run")


def open_rendered(page, run):
    Path("report.html").write_text(rendered(run), "utf-8")
    open_report(page, Path())


def search(page, words):
    """The users who are listed."""
    page.locator("#count").evaluate("count => count.textContent = ''")
    page.get_by_label("Words").fill(words)
    expect(page.locator("#count")).to_contain_text("match")
    return [heading.split()[1] for heading in page.locator("#results h3").all_inner_texts()]


def test_the_search_covers_failed_sets_and_items_that_a_sentence_only_counts(page, wide_run):
    row = evolve(wide_run.explanations[0], recommended="i40", replacement="i41")
    rows = [
        evolve(row, user="u1", removed=["i9", "i5"], holds=True, text="Without “Film 9” and 1 more."),
        evolve(row, user="u1", method=LONG_NAMES[1], removed=["i5"], holds=False, text="It failed."),
        evolve(row, user="u2", removed=["i9"], cited={"i9": ["Long", "Likes star wars"]}, text="For “Long”."),
        evolve(row, user="u3", removed=["i6", "i9"], cited={"i9": ["Likes wars"]}, text="“Star Trek”, wars."),
    ]
    open_rendered(page, evolve(wide_run, explanations=rows))
    assert search(page, "Star Wars") == ["u1", "u2"]
    expect(page.locator("#count")).to_have_text("3 explanations for 2 of 3 users match.")
    assert page.locator("mark:visible").all_inner_texts() == [
        "“Star Wars”",
        "“Star Wars”",
        "“Likes star wars”",
    ]


def test_the_search_covers_every_reason_of_a_ranking(page, full_run):
    row = next(row for row in full_run.explanations if row.method == "causalx")
    open_rendered(page, evolve(full_run, explanations=[evolve(row, reasons=[*row.reasons, "Plays oboe"])]))
    assert search(page, "oboe") == [row.user]
    expect(page.locator("mark")).to_be_visible()


def test_the_search_matches_words_of_titles_whatever_their_case_accents_and_quotes(page, wide_run):
    row = evolve(wide_run.explanations[0], recommended="i40", replacement="i41")
    rows = [
        evolve(row, user=f"u{at}", removed=[f"i{at}"], text=f"Without “{title}” in your history, it ranks.")
        for at, title in enumerate(TITLES)
    ]
    open_rendered(page, evolve(wide_run, explanations=rows))
    expected = {
        "In & Out": ["u0"],
        "Ran": ["u1"],
        '"RANSOM"': ["u2"],
        "amelie": ["u3"],
        "schindler\N{RIGHT SINGLE QUOTATION MARK}s list": ["u4"],
        "schindler": ["u4"],
        "“star”": ["u5", "u6"],
        "wars, star": ["u5"],
        "七人": ["u7"],
        "history": [],
    }
    assert {words: search(page, words) for words in expected} == expected


def test_the_filters_and_the_list_agree_after_going_back(page, wide_run):
    open_report(page, wide_run.folder)
    page.locator("select[name=method]").select_option(LONG_NAMES[1])
    page.get_by_label("User", exact=True).fill("u7")
    expect(page.locator("#results dt")).to_have_count(1)
    Path("elsewhere.html").write_text("<p>Elsewhere</p>")
    page.goto(Path("elsewhere.html").absolute().as_uri())
    page.go_back()
    expect(page.locator("#results dt")).to_have_text([f"{LONG_NAMES[1]}unchecked"])
    expect(page.locator("#results h3")).to_have_text(["User u7"])
    expect(page.locator("select[name=method]")).to_have_value(LONG_NAMES[1])
    expect(page.get_by_label("User", exact=True)).to_have_value("u7")


def test_terms_are_defined_and_metrics_have_a_direction(page, full_run):
    open_report(page, full_run.folder)
    headings = page.locator("#accuracy, #methods-all, #rankings-all, #head-and-tail").locator("tbody th")
    directions = dict(heading.partition("\n")[::2] for heading in headings.all_inner_texts())
    assert [metric for metric, direction in directions.items() if not direction] == ["agreement@1"]
    assert directions["epd"] == directions["placebo_rate"] == "lower is better"
    assert directions["caused_rate"] == directions["ndcg@10"] == "higher is better"

    terms = page.locator("dl:not(#results dl, #outcome-counts)")
    names = terms.locator("dt").all_inner_texts()
    defined = dict(zip(names, terms.locator("dd").all_inner_texts(), strict=True))
    assert {*directions, *full_run.manifest["config"]["methods"], "niche"} == set(defined)
    assert "discounted cumulative gain" in defined["ndcg@10"]
    assert "smallest share of popular items" in defined["niche"]
    assert "Searches for a small set" in defined["verified"]
    assert {"method", "set", "cohort", "true", "holds", "placebo"} <= set(
        page.locator("dfn").all_inner_texts()
    )


def test_a_run_without_a_split_says_how_to_get_accuracy(wide_run, page, capsys):
    hint = 'set split = "leave-last" under [data]'
    open_report(page, wide_run.folder)
    expect(page.get_by_text(hint)).to_be_visible()
    show_run(wide_run)
    assert hint in capsys.readouterr().out


def test_the_report_names_the_check_that_was_made(full_run, wide_run):
    assert "The run checked no claims" in rendered(wide_run)
    manifest = copy.deepcopy(full_run.manifest)
    manifest["config"]["evaluate"]["verify"] = "retrain"
    report = rendered(evolve(full_run, manifest=manifest))
    assert "checked by fine-tuning" in report
    assert "retraining" not in report


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("screen", 850), ("print", A4_WIDTH)])
def test_no_value_is_cut_off_or_loses_its_column(page, wide_run, media, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    open_report(page, wide_run.folder)
    cells = page.locator("#section-methods tbody td, #section-cost tbody td").evaluate_all(
        """cells => cells.map(cell => {
            const heading = cell.closest("table").rows[0].cells[cell.cellIndex];
            const label = getComputedStyle(cell, "::before").content;
            const column = heading.checkVisibility() ? heading.innerText : label;
            return {right: cell.getBoundingClientRect().right, column: column.replaceAll('"', "")};
        })"""
    )
    assert max(cell["right"] for cell in cells) <= width
    assert {cell["column"] for cell in cells} == {*LONG_NAMES, "(shared)"}


def test_figures_keep_long_names_whole(wide_run):
    cfxkit.export(wide_run, "files")
    for figure in ("sizes.svg", "positions-all.svg"):
        texts = [
            node.text for node in ElementTree.parse(f"files/{figure}").iter() if node.tag.endswith("text")
        ]
        assert all(name in "".join(texts) for name in LONG_NAMES)


def test_latex_fits_the_line_and_has_a_key(wide_run):
    latex = grid_files(grids_by_section(wide_run)["methods"][0])["methods-all.tex"]
    rows = [line for line in latex.splitlines() if " & " in line]
    assert rows
    for row in rows:
        shares = [float(share) for share in re.findall(r"\\parbox\[.\]\{([\d.]+)\\linewidth\}", row)]
        assert len(shares) >= row.count(" & ")
        assert sum(shares) < 0.95
    words = latex.replace(r"\allowbreak{}", "")
    assert all(name in words for name in LONG_NAMES)
    assert f"{{*}} differs from {LONG_NAMES[0]} in a test paired by user" in words
    assert "95\\% bootstrap intervals" in words
    assert "The mean number of items in a set." in words
