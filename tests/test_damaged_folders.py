"""Damage to a run's folder is named, and repeating the run repairs it."""

import json
import shutil
from pathlib import Path

import pytest
from samples import taste_log

import cfxkit
from cfxkit import InputError, Questions

PIPELINE = {
    "data": {"interactions": taste_log()},
    "recommender": "ease",
    "users": {"ids": ["u1", "u2", "u3"]},
    "methods": {"m": {"generator": "accent"}},
}
BINARY = ["data.safetensors", "model.safetensors", "user_metrics.safetensors"]
TEXT = ["explanations.jsonl", "metrics.json", "comparisons.json", "manifest.json"]


def empty(file):
    file.write_bytes(b"")


def cut(file):
    file.write_bytes(file.read_bytes()[:-2])


def cut_last_line(file):
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:-1]))


def flip_last_bit(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFXKIT_CACHE", str(folder / "cache"))
        return cfxkit.run(PIPELINE, out=folder / "run")


@pytest.fixture
def out(intact):
    return shutil.copytree(intact.folder, Path("out"))


@pytest.mark.parametrize("damage", [empty, cut, flip_last_bit, Path.unlink])
@pytest.mark.parametrize("name", BINARY + TEXT)
def test_damage_is_named(out, name, damage):
    damage(out / name)
    with pytest.raises(InputError, match=name):
        Questions(out)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("explanations.jsonl", cut_last_line),
        ("data.safetensors", cut),
        ("model.safetensors", flip_last_bit),
        ("manifest.json", empty),
        ("report.html", cut),
    ],
)
def test_repeating_the_run_repairs_it(intact, out, name, damage):
    damage(out / name)
    cfxkit.run(PIPELINE, out=out)
    assert cfxkit.open_run(out).explanations == intact.explanations
    assert Questions(out).recommend("u1") == Questions(intact).recommend("u1")
    assert (out / "report.html").read_text("utf-8")[-20:] == (intact.folder / "report.html").read_text(
        "utf-8"
    )[-20:]


def test_a_folder_that_lost_its_marker_is_still_the_runs(intact, out):
    next(out.glob(".cfxkit-run-*")).unlink()
    empty(out / "explanations.jsonl")
    with pytest.raises(InputError, match="--out"):
        cfxkit.run(PIPELINE | {"seed": 1}, out=out)
    cfxkit.run(PIPELINE, out=out)
    assert cfxkit.open_run(out).explanations == intact.explanations


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("explanations.jsonl", empty),
        ("explanations.jsonl", cut_last_line),
        *((name, cut) for name in BINARY + TEXT),
    ],
)
def test_a_cut_is_named_in_a_folder_without_checksums(out, name, damage):
    manifest = json.loads((out / "manifest.json").read_text())
    manifest.pop("checksums", None)
    (out / "manifest.json").write_text(json.dumps(manifest))
    damage(out / name)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Questions(out)
