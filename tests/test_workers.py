"""Runs on a real Dask scheduler and worker processes, all on loopback."""

import json
import os
import platform
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from samples import SMALL_LLM, taste_items, taste_log

import cfxkit
from cfxkit.base.progress import Progress
from cfxkit.cli import main
from cfxkit.engine.workers.connecting import connect

PLUGIN = """
import os, pathlib, signal, time
import attrs, cfxkit, cfxkit_als

def note(what):
    with open(pathlib.Path(__file__).with_name("calls"), "a") as calls:
        print(what, os.getpid(), file=calls)

class Model:
    '''It inherits from nothing.'''

    def __init__(self, inner):
        self.inner = inner
        self.score, self.influence, self.save = inner.score, inner.influence, inner.save
        self.with_weights = inner.with_weights

    def retrained_weights(self, *arguments):
        note("retrain")
        return self.inner.retrained_weights(*arguments)

@attrs.frozen
class Recommender:
    offers = frozenset({"influence", "retrain"})

    def fit(self, context):
        return Model(cfxkit_als.Als(4).fit(context))

    def load(self, folder, data):
        note("load")
        return Model(cfxkit_als.Als(4).load(folder, data))

@attrs.frozen
class Generator:
    batch_users, depth = 5, 2

    def generate(self, queries, context):
        note("generate")
        if queries[0].user == 30 and (order := pathlib.Path(__file__).with_name("die")).exists():
            order.unlink()
            note("died")
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.1)
        sets = [context.rng(own.user).permutation(own.history)[:3] for own in queries]
        return [cfxkit.Proposal.of(removed, own.ranking[1]) for removed, own in zip(sets, queries)]

@attrs.frozen
class Failing:
    def generate(self, queries, context):
        raise ValueError("no good")
"""


SCRIPT = """
import os, cfxkit
print("started", flush=True)

class Own:
    def generate(self, queries, context):
        import distributed, psutil
        sockets = psutil.Process().net_connections() + psutil.Process().parent().net_connections()
        hosts = {own.laddr.ip for own in sockets if own.status == "LISTEN"}
        return [cfxkit.Proposal(error=f"{distributed.get_worker().address[:4]} {hosts}")] * len(queries)

pipeline = {"recommender": "ease", "methods": {"m": {"generator": Own()}}}
print(cfxkit.run(pipeline, interactions="log.csv", workers=1).explanations[0].text)
print("The environment has", os.environ.get("MALLOC_TRIM_THRESHOLD_"))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler's address, and a function that starts a worker which nothing will restart."""
    folder, processes = tmp_path_factory.mktemp("cluster"), []

    def dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "CFXKIT_CACHE": str(folder / "cache")}
        processes.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL))

    def have_workers(count):
        for _ in range(count - sum(own.poll() is None for own in processes[1:])):
            dask("worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0")
        with connect(None, address, Progress(visible=False)) as own:
            own._client.wait_for_workers(count, 120)
        return address

    dask("scheduler", "--port", "0")
    while not ((file := folder / "scheduler.json").exists() and file.read_text().endswith("}")):
        assert processes[0].poll() is None
        time.sleep(0.1)
    address = json.loads(file.read_text())["address"]
    yield have_workers
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def results(monkeypatch):
    """Of a run with an empty cache."""

    def run(pipeline, **options):
        folder = f"try-{len(list(Path().glob('try-*')))}"
        monkeypatch.setenv("CFXKIT_CACHE", f"{folder}/cache")
        done = cfxkit.run(pipeline, out=f"{folder}/run", **options)
        return (done.folder / "explanations.jsonl").read_bytes(), done.metrics, done.manifest["llm_calls"]

    return run


def calls(what):
    return [line.split()[1] for line in Path("calls").read_text().splitlines() if line.startswith(what)]


def test_bundled_components_give_the_same_results_on_any_number_of_workers(
    pipeline, results, cluster, monkeypatch
):
    monkeypatch.setattr("cfxkit.engine.batches.USERS_PER_BATCH", 16)
    pipeline["methods"] |= {
        "aligned": {
            "generator": {"use": "verified", "budget": 1},
            "selector": {"use": "aligned", "budget": 1},
        },
        "refit": {"filters": ["random"], "generator": {"use": "verified", "budget": 0}},
        "random": {"generator": {"use": "random", "size_from": "accent"}},
    }
    pipeline["evaluate"] = {"verify": "retrain", "retrain": {"groups": 3, "seeds": 2, "steps": 20}}
    alone = results(pipeline)
    assert b'"holds":true' in alone[0]
    assert results(pipeline, scheduler=cluster(1)) == alone
    assert results(pipeline, scheduler=cluster(2)) == alone


def test_a_model_and_a_generator_from_python_go_to_the_workers(pipeline, results, cluster):
    def score(histories):
        return [
            [sum(hash((int(own[1:]), item)) % 97 for own in history) for item in range(45)]
            for history in histories
        ]

    class Oldest(cfxkit.ImportanceExplainer):
        def importance(self, queries, context):
            return [-1.0 * query.history for query in queries]

    pipeline["recommender"] = cfxkit.from_function(score, [f"i{item}" for item in range(45)])
    pipeline["methods"] = {
        "own": {"generator": Oldest()},
        "best": {"generator": "verified", "selector": "aligned"},
    }
    assert results(pipeline, scheduler=cluster(2)) == results(pipeline)


def test_a_local_models_work_spreads_and_is_cached_by_the_run(pipeline, results, cluster):
    profile = {"use": "llm-profile", "shortlist": 1, "words": 4, "description_words": 0}
    pipeline |= {
        "recommender": "ease",
        "llm": {"model": f"local/{SMALL_LLM}"},
        "users": {"ids": ["u1"]},
        "candidates": {"size": 4},
    }
    pipeline["data"]["items"] = taste_items()
    pipeline["methods"] = {
        "m": {"filters": [profile], "generator": "accent"},
        "r": {"ranker": {"use": "llm", "history": 2}},
    }
    spread = results(pipeline, scheduler=cluster(2))
    assert spread[2] == 4 == cfxkit.cache_contents()[-1].entries
    assert spread == results(pipeline)


def test_a_failure_on_a_worker_names_its_component(pipeline, cluster):
    Path("own.py").write_text(PLUGIN)
    pipeline |= {"recommender": "ease", "methods": {"m": {"generator": "own.py:Failing"}}}
    with pytest.raises(
        cfxkit.ComponentError, match=r"'generate' of the method 'm'.*'Failing' of own.py failed: no good"
    ):
        cfxkit.run(pipeline, scheduler=cluster(2))


def test_a_killed_worker_changes_nothing_and_each_loads_the_model_once(pipeline, results, cluster):
    Path("own.py").write_text(PLUGIN)
    pipeline |= {"recommender": "own.py:Recommender", "evaluate": {"retrain": {"groups": 2, "seeds": 2}}}
    pipeline["methods"]["m"] = {"generator": "own.py:Generator"}
    alone = results(pipeline)
    Path("calls").unlink()
    Path("die").touch()
    assert results(pipeline, scheduler=cluster(2)) == alone
    assert len(calls("died")) == 1
    assert len(set(calls("generate"))) == 2
    assert str(os.getpid()) not in calls("generate") + calls("retrain")
    assert 1 <= len(calls("load")) == len(set(calls("load")))


def test_local_workers_start_from_a_script_without_a_guard_and_need_a_key():
    taste_log().to_csv("log.csv")
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=200)
    assert (done.stdout.count("started"), done.stderr) == (1, "")
    assert "tls: {'127.0.0.1'}" in done.stdout
    assert "The environment has None" in done.stdout


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc reads the variable")
def test_a_job_reuses_memory_though_dask_has_it_given_back():
    script = """
import resource, numpy as np
from cfxkit.engine.workers.allocator import reusing_memory

def page_faults():
    before = resource.getrusage(0).ru_minflt
    for _ in range(100):
        np.ones(100_000)
    return resource.getrusage(0).ru_minflt - before

with reusing_memory():
    print(page_faults())
print(page_faults())
"""
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    during, after = map(int, subprocess.check_output([sys.executable, "-c", script], env=environment).split())
    assert during * 20 < after


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--workers", "0"], "from 1 to"),
        (["--workers", "2", "--scheduler", "x"], "not both"),
        (["--scheduler"], "Cannot reach"),
    ],
)
def test_a_mistake_about_workers_gets_a_message(arguments, message, capsys, monkeypatch):
    monkeypatch.setattr("cfxkit.engine.workers.connecting._CONNECT_SECONDS", 0.5)
    taste_log().to_csv("log.csv")
    Path("p.toml").write_text(
        'data.interactions = "log.csv"\nrecommender = "ease"\nmethods.m.generator = "accent"'
    )
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = [f"127.0.0.1:{deaf.getsockname()[1]}"] * (len(arguments) == 1)
        assert main(["run", "p.toml", *arguments, *address]) == 2
    assert message in capsys.readouterr().err
