"""Whatever stops a run, the same command loses no finished work. And runs share a cache."""

import errno
import os
import resource
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from samples import stages, taste_log

import cfxkit
from cfxkit.base.cache import Entry, claim
from cfxkit.base.store import Store
from cfxkit.cli import main
from cfxkit_als.model import AlsModel

PLUGIN = """
import os, pathlib, sys, time
import cfxkit

class Slow:
    batch_users = 10

    def generate(self, queries, context):
        assert "distributed" not in sys.modules or "PYTEST_IN_PROCESS" in os.environ
        if queries[0].user == 30 and (number := os.environ.get("SIGNAL")):
            os.kill(os.getpid(), int(number))
        time.sleep(float(os.environ.get("PAUSE", 0)))
        with open("calls", "a") as calls:
            print(queries[0].user, file=calls)
        return [cfxkit.Proposal.of(context.rng(own.user).permutation(own.history)[:2]) for own in queries]
"""
EVERY_BATCH = ["0", "10", "20", "30", "40", "50"]


@pytest.fixture
def command(monkeypatch):
    taste_log().to_csv("log.csv")
    Path("own.py").write_text(PLUGIN)
    Path("p.toml").write_text(
        'data.interactions = "log.csv"\nrecommender = "ease"\nmethods.m.generator = "own.py:Slow"'
    )
    clean = dict(os.environ)
    monkeypatch.setenv("PYTEST_IN_PROCESS", "1")

    def start(out, limit=None, **variables):
        arguments = [sys.executable, "-m", "cfxkit", "run", "p.toml", "--out", out]
        return subprocess.Popen(
            arguments,
            env=clean | variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=limit,
        )

    return start


def calls():
    return Path("calls").read_text().split()


def uninterrupted(monkeypatch, pipeline="p.toml"):
    monkeypatch.setenv("CFXKIT_CACHE", "another")
    return cfxkit.run(pipeline, out="whole").explanations


@pytest.mark.parametrize(("number", "status"), [("2", 1), ("9", -9)])
def test_finished_batches_survive_a_signal(command, monkeypatch, number, status):
    process = command("out", SIGNAL=number)
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, calls()) == (status, EVERY_BATCH[:3])
    (part,) = Path("cache").glob("stages/generate-*.parts/*-1")
    part.write_bytes(part.read_bytes()[:-1])

    resumed = cfxkit.run("p.toml", out="out")
    assert calls()[3:] == ["10", "30", "40", "50"]
    assert not list(Path("cache").glob("stages/*.parts"))
    assert resumed.explanations == uninterrupted(monkeypatch)


def test_a_file_that_cannot_be_written_whole_is_never_taken_for_whole(command, monkeypatch):
    process = command("out", lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)))
    assert process.communicate()[1].splitlines()[-1].startswith("Error: cannot write")
    assert process.returncode == 1
    assert not any(file.stat().st_size for file in Path("out").iterdir())
    Path("out/.draft-of-a-killed-run").mkdir()

    resumed = cfxkit.run("p.toml", out="out")
    assert calls() == EVERY_BATCH
    assert not list(Path("out").glob(".draft*"))
    assert resumed.explanations == uninterrupted(monkeypatch)


@pytest.mark.parametrize("writes", range(0, 14, 2))
def test_a_disk_may_fill_at_any_write(command, monkeypatch, capsys, writes):
    left, write = [writes], Path.write_bytes

    def filling(path, content):
        left[0] -= 1
        write(path, content if left[0] >= 0 else content[: len(content) // 2])
        if left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Path, "write_bytes", filling)
        assert main(["run", "p.toml", "--out", "out"]) == 1
    assert "No space left on device. Make room" in capsys.readouterr().err
    resumed = cfxkit.run("p.toml", out="out")
    assert len(calls()) <= len(EVERY_BATCH) + 1
    assert resumed.explanations == uninterrupted(monkeypatch)


def test_finished_retrainings_survive_inside_a_search(pipeline, monkeypatch):
    pipeline |= {
        "recommender": {"use": "als", "factors": 4},
        "methods": {"m": {"generator": {"use": "verified", "budget": 2}}},
    }
    done, retrain = [], AlsModel.retrained_weights

    def counted(model, plans, *settings):
        done.append(plans)
        if len(done) == 21:
            raise KeyboardInterrupt
        return retrain(model, plans, *settings)

    monkeypatch.setattr(AlsModel, "retrained_weights", counted)
    with pytest.raises(KeyboardInterrupt):
        cfxkit.run(pipeline)
    resumed = cfxkit.run(pipeline)
    assert len(done) == 2 * 16 + 1
    assert resumed.explanations == uninterrupted(monkeypatch, pipeline)


def test_two_runs_share_a_cache_and_do_the_work_once(command):
    processes = [command(out, PAUSE="0.3") for out in ("a", "b")]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    assert calls() == EVERY_BATCH
    assert cfxkit.open_run("a").explanations == cfxkit.open_run("b").explanations


def test_a_damaged_value_is_missing_and_one_without_a_checksum_is_read():
    Path("cache").mkdir()
    with sqlite3.connect("cache/llm.sqlite") as database:
        database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
        database.execute("INSERT INTO entries VALUES ('old', ?)", [b"as it was"])
    (store := Store("llm")).put({"new": b"a long answer"})
    store.path.write_bytes(store.path.read_bytes().replace(b"a long", b"a lXng"))
    assert store.get(["old", "new"]) == {"old": b"as it was"}
    store.put({"new": b"again"})
    assert store.get(["new"]) == {"new": b"again"}


def test_most_of_a_damaged_store_is_rescued():
    values = {f"key {number:03}": b"%d " % number * 50 for number in range(400)}
    (store := Store("llm")).put(values)
    content = bytearray(store.path.read_bytes())
    page = content.index(values["key 200"]) // 4096 * 4096
    content[page : page + 4096] = b"\xff" * 4096
    store.path.write_bytes(content)
    rescued = store.get(values)
    assert 350 < len(rescued) < 400
    assert rescued.items() < values.items()


@pytest.mark.parametrize(
    ("arguments", "call"), [(["cache", "prune"], "open"), (["cache", "prune"], "unlink"), (["cache"], "stat")]
)
def test_a_cache_that_may_not_be_touched_gets_a_message(monkeypatch, capsys, arguments, call):
    entry = Entry(Path("cache/stages", "train-" + "0" * 32).absolute())
    entry.folder.parent.mkdir(parents=True)
    with entry.writing() as folder:
        (folder / "weights").write_text("1 2 3")
    allowed = getattr(os, call)

    def refuse(path, *rest, **options):
        if str(path).endswith((".lock", "weights", ".sqlite")):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return allowed(path, *rest, **options)

    with monkeypatch.context() as patched:
        patched.setattr(os, call, refuse)
        assert main(arguments) == 2
    assert "Permission denied. Check its permissions" in " ".join(capsys.readouterr().err.split())


def test_pruning_goes_by_last_use_and_spares_answers_claims_and_other_files(pipeline, capsys):
    pipeline["recommender"] = "ease"
    cfxkit.run(pipeline, out="first")
    Store("llm").put({"paid": b"for"})
    Path("cache/stages/notes.txt").write_text("mine")
    entries = {folder.name.rpartition("-")[0]: folder for folder in Path("cache/stages").glob("*-*")}
    assert main(["cache"]) == 0
    assert "stage train" in capsys.readouterr().out
    on_disk = sum(file.stat().st_size for file in Path("cache").rglob("*") if file.is_file()) - len("mine")
    assert sum(part.bytes for part in cfxkit.cache_contents()) == on_disk

    for days, name in enumerate(["data", "accuracy", "select"], 10):
        os.utime(entries[name], (time.time() - days * 86_400,) * 2)
    assert (
        main(["cache", "prune", "--keep-gb", str((on_disk - Store("llm").path.stat().st_size - 1) / 1e9)])
        == 0
    )
    assert [name for name, folder in entries.items() if not folder.exists()] == ["select"]
    assert main(["cache", "prune", "--older-than", "10.5"]) == 0
    assert {name for name, _ in stages(cfxkit.run(pipeline, out="second"), cached=False)} == {
        "accuracy",
        "select",
        "metrics",
        "report",
    }
    assert cfxkit.prune_cache(older_than=5) == 0

    with claim(Entry(entries["train"]).lock):
        assert main(["cache", "prune"]) == 0
    assert {path.name for path in Path("cache/stages").iterdir()} == {"notes.txt", entries["train"].name}
    assert Store("llm").count() == 1
    assert main(["cache", "prune", "--answers"]) == 0
    assert Store("llm").count() == 0
