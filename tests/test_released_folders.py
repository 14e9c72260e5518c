"""Folders that earlier releases wrote, from a made-up log, must open whole."""

import json
from pathlib import Path

import attrs

import cfxkit

FOLDER = Path(__file__).with_name("released") / "format-1"


def test_a_folder_of_the_first_release():
    run, questions = cfxkit.open_run(FOLDER), cfxkit.Questions(FOLDER)
    lines = [json.loads(line) for line in (FOLDER / "explanations.jsonl").read_text("utf-8").splitlines()]
    assert [attrs.asdict(row) for row in run.explanations] == [
        line | {"filters": [], "cited": {}} for line in lines
    ]
    assert list(map(attrs.asdict, run.metrics)) == json.loads((FOLDER / "metrics.json").read_text())
    assert [questions.recommend(row.user).items[0] for row in run.explanations] == [
        line["recommended"] for line in lines
    ]
