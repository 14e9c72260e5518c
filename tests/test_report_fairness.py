"""The samples and the winners, in the report and in the terminal, on results that the tests lay down."""

import copy
import re

import numpy as np
import pytest
from attrs import evolve
from report_pages import rendered

from cfxkit import Measurement
from cfxkit.cli.runs import show_run
from cfxkit.results.records import UserValues

USERS = 60
RECOMMENDER = "model:ease"


def first(count):
    """A yes for that many users, and a no for the others."""
    return (np.arange(USERS) < count).astype(float)


def around(mean):
    return mean * np.random.default_rng(int(1e4 * mean)).uniform(0.5, 1.5, USERS)


def with_results(run, **by_metric):
    """The run with these values for its users. The method called `chance` picks at random."""
    columns = {
        (method, metric.replace("hit", "hit@1")): values
        for metric, by_method in by_metric.items()
        for method, values in by_method.items()
    }
    manifest = copy.deepcopy(run.manifest)
    methods = [method for method, _ in columns if not method.startswith("model:")]
    manifest["config"]["evaluate"]["baseline"] = methods[0]
    manifest["config"]["methods"] = {
        method: {"selector": {"use": "random" if method == "chance" else "smallest"}} for method in methods
    }
    metrics = [
        Measurement(method, "all", metric, values.mean(), values.min(), values.max(), USERS)
        for (method, metric), values in columns.items()
    ]
    by_user = UserValues(run.by_user.users, columns)
    return evolve(run, metrics=metrics, comparisons=[], manifest=manifest, by_user=by_user)


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")

    def show(run):
        show_run(run)
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        ({"caused_rate": {"a": first(50), "b": first(35)}}, "“a” holds most often."),
        ({"caused_rate": {"a": first(50), "b": first(48)}}, "No method wins on how often it holds"),
        ({"caused_rate": {"a": first(20), "b": first(2)}}, "No method wins on how often it holds"),
        ({"caused_rate": {"a": first(35), "chance": first(50)}}, "No method wins on how often it holds"),
        ({"hit": {"a": first(30), "b": first(10), RECOMMENDER: first(15)}}, "“a” ranks best."),
        ({"hit": {"a": first(30), "b": first(10), RECOMMENDER: first(28)}}, "No method wins on ranking"),
        ({"hit": {"a": first(10), "chance": first(30), RECOMMENDER: first(2)}}, "No method wins on ranking"),
        (
            {"hit": {"a": first(15), "b": first(2), RECOMMENDER: first(40)}},
            "The recommender itself ranks best.",
        ),
        (
            {"hit": {"a": first(15), RECOMMENDER: first(40), "model:popularity": first(41)}},
            "The recommender itself ranks better than every method.",
        ),
    ],
)
def test_a_winner_needs_a_significant_lead_over_every_rival(full_run, printed, results, verdict):
    findings = printed(with_results(full_run, **results)).partition("What this run found")[2]
    assert findings.strip().startswith(verdict)


@pytest.mark.parametrize(
    ("holding", "verdict"),
    [(first(40), "“a” fits users' taste for popular items best"), (first(5), "as only “b” qualifies")],
)
def test_a_control_or_a_method_that_seldom_holds_never_fits_best(full_run, printed, holding, verdict):
    run = with_results(
        full_run,
        caused_rate={"a": holding, "b": first(40), "chance": first(40), "seldom": first(13)},
        epd={
            "a": around(0.01),
            "b": around(0.05),
            "chance": around(0.001),
            "seldom": around(0.002),
            "unchecked": around(0.003),
        },
    )
    shown = printed(run)
    assert verdict in shown
    assert not re.search("“(chance|seldom|unchecked)” fits", shown)
    assert "“chance” (a control) has an epd of" in shown


def test_the_sample_holds_about_as_often_as_the_method_does(full_run, printed):
    found = next(row for row in full_run.explanations if row.method == "verified" and row.holds)
    holding = set(np.random.default_rng(0).permutation(USERS)[:15])
    rows = [
        evolve(found, user=user, holds=at in holding, text=f"Passed: {at in holding}.")
        for at, user in enumerate(full_run.by_user.users)
    ]
    run = evolve(full_run, explanations=rows)
    page = rendered(run)
    assert (page.count("Passed: True."), page.count("Passed: False.")) == (2, 6)
    shown = printed(run)
    assert (shown.count("Passed: True."), shown.count("Passed: False.")) == (1, 2)
    assert all("holds 15, fails its check 45" in text for text in (page, shown))


def test_users_without_a_recommendation_are_told_apart(full_run, printed):
    rows = [row for row in full_run.explanations if row.method == "verified"]
    nothing = {"status": "none_found", "recommended": None, "replacement": None, "removed": [], "holds": None}
    run = evolve(full_run, explanations=[evolve(row, **nothing) for row in rows])
    for text in (rendered(run), printed(run)):
        assert "The model has no recommendation for 60 of the users" in text
        assert "no recommendation 60" in text
