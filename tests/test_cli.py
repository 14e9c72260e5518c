import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from samples import EXAMPLES, HOSTILE, taste_log

import cfxkit
from cfxkit.cli import main
from cfxkit.cli.commands import explain

PIPELINE = """
data = { interactions = "log.csv", items = "items.csv" }
recommender = { use = "neumf", epochs = 15, batch_size = 256 }
methods."<i>$_^$[/b]".generator = "accent"
evaluate.verify = "none"
"""


@pytest.fixture
def project():
    log = taste_log()
    log.to_csv("log.csv")
    pd.DataFrame({"item": log["item"].unique(), "title": HOSTILE}).to_csv("items.csv")
    Path("p.toml").write_text(PIPELINE)
    return "p.toml"


def test_text_from_users_stays_text_in_the_terminal_and_the_report(project, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    assert main(["run", project, "--out", "out"]) == 0
    printed, page = capsys.readouterr(), Path("out/report.html").read_text("utf-8")
    assert HOSTILE.replace("\x1b", " ") in printed.out
    assert "\x1b" not in printed.out + printed.err
    assert "generate <i>$_^$[/b]" in printed.err
    assert "&lt;script&gt;" in page
    assert "data:image/svg+xml" in page
    assert not any(text in page for text in ("<script>alert", "<i>", "://"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere.toml"], "Cannot read the pipeline file"),
        (["run", "log.csv"], "not valid TOML"),
        (["run", "p.toml", "--set", "seed"], "expected key=value"),
        (["run", "p.toml", "--set", "data.interactions=gone.csv"], "no such file"),
        (["run", "p.toml", "--set", "data.columns.user=who"], "no column 'who'"),
        (["run", "p.toml", "--set", 'users.ids=["x"]'], "unknown user 'x'"),
        (["check", "p.toml", "--set", "data.min_rating=9"], "No interactions are left"),
        (["check", "p.toml", "--set", "recomender.use=neumf"], "Did you mean 'recommender'"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(project, capsys, arguments, message):
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert message in printed.err.splitlines()[-1]
    assert not printed.out
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Commands:"),
        (["rnu"], "No such command 'rnu'"),
        (["run"], "FILE"),
        (["run", "p.toml", "--workers", "two"], "--workers"),
        (["explain", "out"], "--user"),
        (["explain", "out", "--user", "u1", "--without"], "--without"),
        (["compare", "out"], "Missing argument"),
    ],
)
def test_a_wrong_command_line_gives_status_2(capsys, arguments, message):
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["--version"], f"cfxkit {importlib.metadata.version('cfxkit')}\n"),
        (["-h"], "Usage: cfxkit "),
        (["cache", "prune", "--help"], "Usage: cfxkit cache prune "),
    ],
)
def test_help_and_version(capsys, arguments, start):
    assert main(arguments) == 0
    assert capsys.readouterr().out.startswith(start)


@pytest.mark.parametrize(
    "words",
    [
        ["out", "--without", "a", "-1", "Toy Story", "--user", "7"],
        ["--user", "7", "out", "--without", "a", "--json", "--without", "-1", "Toy Story"],
        ["--without", "a", "-1", "--user", "7", "--without=Toy Story", "out"],
    ],
)
def test_without_takes_every_item_up_to_the_next_flag(words):
    parsed = explain.make_context("explain", words).params
    assert (parsed["run"], parsed["user"], parsed["without"]) == ("out", "7", ("a", "-1", "Toy Story"))


def test_check_trains_nothing(project, capsys):
    assert main(["check", project]) == 0
    assert "60 users" in capsys.readouterr().out
    assert not list(Path("cache").rglob("train*"))


def test_plugins_as_json(capsys):
    assert main(["plugins", "--json"]) == 0
    (accent,) = [row for row in json.loads(capsys.readouterr().out) if row["name"] == "accent"]
    assert (accent["kind"], accent["package"]) == ("counterfactual-generator", "cfxkit_accent")
    assert accent["options"]["k"]["default"] == 5


@pytest.mark.parametrize("arguments", [["--help"], ["plugins"], ["run", "p.toml", "--set", "sed=1"]])
def test_quick_answers_import_nothing_heavy(project, arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cfxkit", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "cfxkit.cli" in imported
    assert not imported & {
        "torch",
        "pandas",
        "scipy",
        "matplotlib",
        "recbole",
        "litellm",
        "transformers",
        "dask",
        "fastapi",
    }


@pytest.mark.parametrize(
    ("example", "folder", "files", "users"),
    [
        ("ml-1m", "ml-1m", ("ratings.dat", "movies.dat"), 6040),
        ("amazon-video-games", "amazon-video-games-2018", ("interactions.csv", "items.csv"), 500),
    ],
)
def test_the_larger_examples_are_valid(shared, example, folder, files, users):
    interactions, items = (shared / "data" / folder / name for name in files)
    plan = cfxkit.check(EXAMPLES / f"{example}.toml", interactions=interactions, items=items)
    assert sum(plan.cohorts.values()) == users
