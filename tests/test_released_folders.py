"""Folders that cfxkit 0.3.0 wrote, from a made-up log, must open whole."""

import json
from pathlib import Path

import attrs

import cfxkit

FOLDER = Path(__file__).with_name("released") / "small-ease"


def test_a_folder_without_checksums_or_a_probe():
    run = cfxkit.open_run(FOLDER)
    lines = [json.loads(line) for line in (FOLDER / "explanations.jsonl").read_text("utf-8").splitlines()]
    for row, line in zip(run.explanations, lines, strict=True):
        assert line.items() <= attrs.asdict(row).items()
    assert list(map(attrs.asdict, run.metrics)) == json.loads((FOLDER / "metrics.json").read_text())
    questions = cfxkit.Questions(FOLDER)
    for line in lines:
        assert questions.recommend(line["user"]).items[0] == line["recommended"]
