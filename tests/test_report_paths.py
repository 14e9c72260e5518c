"""What is made to be shared names files, but never says where they lie."""

import base64
import gzip
import re
from pathlib import Path

import pytest
from attrs import evolve
from report_pages import NO_PLOTS
from samples import taste_log

import cfxkit
from cfxkit.cli import main

PLUGIN = """
import attrs, cfxkit

@attrs.frozen
class Failing:
    def generate(self, queries, context):
        return [cfxkit.Proposal(error=f"cannot open {__file__}.lock") for _ in queries]
"""


def everything_in(file):
    """With what a report embeds: its downloads and the text that its search covers."""
    text = file.read_text("utf-8")
    embedded = [base64.b64decode(packed) for packed in re.findall(r'base64,([^"]+)"', text)]
    embedded += [gzip.decompress(base64.b64decode(packed)) for packed in re.findall(r'packed="(.+)"', text)]
    return text + b"".join(embedded).decode()


def test_the_report_and_the_exports_name_files_without_their_folders(tmp_path):
    folder = tmp_path / "a secret (2) project"
    folder.mkdir()
    taste_log().to_csv(folder / "log.csv", index=False)
    (folder / "mine.py").write_text(PLUGIN)
    pipeline = {
        "data": {"interactions": folder / "log.csv"},
        "recommender": "ease",
        "methods": {"mine": {"generator": f"{folder / 'mine.py'}:Failing"}},
    }
    run = cfxkit.run(pipeline, out=folder / "run")
    assert main(["export", str(run.folder), "files"]) == 0
    assert main(["compare", str(run.folder), str(run.folder), "--export", "compared"]) == 0
    for file in [run.folder / "report.html", *Path("files").iterdir(), *Path("compared").iterdir()]:
        assert not re.search(f"secret|{tmp_path.name}", everything_in(file)), file
    report = Path("files/report.html").read_text("utf-8")
    assert all(name in report for name in ("log.csv", "mine.py:Failing", "cannot open mine.py.lock"))


@pytest.fixture
def exported(full_run, monkeypatch):
    """The run's settings and messages as they are exported, with `text` put into each of them."""
    monkeypatch.setattr("cfxkit.report.page.plots_by_section", lambda run, data: NO_PLOTS)

    def export(text):
        (usage,) = full_run.manifest["llm"].values()
        config = full_run.manifest["config"] | {"llm": {"model": text}}
        manifest = full_run.manifest | {
            "config": config,
            "llm": {text: usage},
            "notes": [f"By {text}, here."],
        }
        failed = evolve(full_run.explanations[0], status="error", text=f"No file {text}.")
        files = cfxkit.export(evolve(full_run, manifest=manifest, explanations=[failed]), "files")
        return "".join(map(everything_in, files))

    return export


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("local//home/secret/models/tiny", "local/tiny"),
        ("C:\\Users\\a secret\\log.csv", "log.csv"),
        ("\\\\secret\\share\\log.csv", "log.csv"),
        ("~/secret/log.csv", "log.csv"),
        ("../secret/log.csv", "log.csv"),
        ("at /home/my secret/log.csv", "at log.csv"),
        ("at C:\\\\my secret\\\\log.csv", "at log.csv"),
        ("file:///secret/log.csv", "file://log.csv"),
        ("openai/org/model", "openai/org/model"),
        ("http://localhost:8080/v1/chat", "http://localhost:8080/v1/chat"),
        ("%d/%m/%Y", "%d/%m/%Y"),
    ],
)
def test_paths_of_any_system_are_cut_to_names_and_other_text_is_kept(exported, text, name):
    files = exported(text)
    assert "secret" not in files
    assert f"By {name}, here." in files
    assert f"No file {name}." in files
