"""Components as objects and in files, and when their cached results are still theirs."""

import importlib
import os
import re
import sqlite3
import subprocess
import sys
from functools import partial
from importlib.metadata import Distribution
from pathlib import Path

import numpy as np
import pytest
import torch
from attrs import frozen
from samples import stages, taste_log

import cfxkit
from cfxkit import InputError, Proposal
from cfxkit.cli import main
from cfxkit.code_fingerprints import Digest
from cfxkit.registry import Registry
from cfxkit_accent.generators import Accent

SOURCE = """
from __future__ import annotations
import attrs, cfxkit

def count(options):
    return options.count

@attrs.frozen
class Newest:
    count: int = 1

    @cfxkit.per_user
    def generate(self, query, context):
        return cfxkit.Proposal.of(query.removable_items[-count(self):])

@cfxkit.hookimpl
def cfxkit_counterfactual_generators():
    return {"newest": Newest}
"""
EDITED = SOURCE.replace("return options.count", "return options.count + 1")


@pytest.fixture
def run(pipeline):
    """The size of a generator's sets, and whether they came from the cache."""

    def call(generator, **options):
        own = pipeline | {
            "recommender": "ease",
            "users": {"ids": ["u1"]},
            "methods": {"m": {"generator": generator}},
        }
        done = cfxkit.run(own, out=f"run-{len(list(Path().glob('run-*')))}", **options)
        return len(done.explanations[0].removed), ("generate", "m") in stages(done, cached=True)

    return call


@pytest.fixture
def site(monkeypatch):
    """Installs a plugin as pip would."""
    monkeypatch.syspath_prepend(Path("site").absolute())

    def install(source, version="1.0", needs="cfxkit"):
        (record := Path("site/mine-1.dist-info")).mkdir(parents=True, exist_ok=True)
        (record / "METADATA").write_text(f"Name: mine\nVersion: {version}\nRequires-Dist: {needs}\n")
        (record / "entry_points.txt").write_text("[cfxkit]\nmine = mine\n")
        Path("site/mine.py").write_text(source)
        importlib.invalidate_caches()
        sys.modules.pop("mine", None)
        assert Distribution.from_name("mine").version == version

    yield install
    sys.modules.pop("mine", None)


def test_a_file_takes_options_and_an_edit_is_noticed(run):
    Path("my plugin.py").write_text(SOURCE)
    table = {"use": "my plugin.py:Newest", "count": 2}
    assert [run(table), run(table)] == [(2, False), (2, True)]
    Path("my plugin.py").write_text(EDITED)
    assert run(table) == (3, False)
    assert run("newest", plugins=["my plugin.py"]) == (2, False)


def test_an_edit_to_a_files_neighbour_is_noticed(run):
    Path("own.py").write_text(SOURCE.replace("def count(", "from helper import count\ndef unused("))
    results = []
    for size, restarts in ((1, False), (22, True), (22, True)):
        Path("helper.py").write_text(f"SIZE = {size} % 10\ndef count(options):\n    return SIZE")
        results.append(run("own.py:Newest"))
        for name in [
            name for name in sys.modules if restarts and name.startswith(("helper", "_cfxkit_file"))
        ]:
            del sys.modules[name]
    # The second run still has the old helper in memory, and what it gives must not pass for the new one's.
    assert results == [(1, False), (1, False), (2, False)]


@pytest.mark.parametrize(
    ("source", "use", "message"),
    [
        (SOURCE, "gone.py:Newest", "cannot read"),
        (SOURCE, "own.py:Newst", "no class 'Newst'. Did you mean 'Newest'"),
        (SOURCE, "own.py", "must be followed by a colon"),
        (SOURCE, {"use": "own.py:Newest", "cont": 1}, "Did you mean 'count'"),
        ("\n1 / 0", "own.py:Newest", "failed to load at line 2: ZeroDivisionError"),
        ("import cfxkit\ncfxkit.require('>=99')", "own.py:Newest", "needs cfxkit>=99"),
        (SOURCE.replace("def generate", "def generat"), "own.py:Newest", "must have the method generate"),
        (SOURCE.replace("count: int", "count: Whole"), "own.py:Newest", "annotation that cannot be resolved"),
        (SOURCE.replace("= 1", "= 1\n    needs = {'whatif'}"), "own.py:Newest", "Did you mean 'what-if'"),
        (SOURCE.replace("= 1", "= 1\n    needs = 'what-if'"), "own.py:Newest", "needs must be a set"),
    ],
)
def test_a_faulty_file_is_a_mistake_in_the_pipeline(run, source, use, message):
    Path("own.py").write_text(source)
    with pytest.raises(InputError, match=f"methods.m.generator.*{message}"):
        run(use)


def test_a_runs_folder_never_runs_the_file_that_it_names(pipeline, capsys):
    source = (
        "import cfxkit_linear, pathlib\npathlib.Path('ran').touch()\nclass Mine(cfxkit_linear.Ease): pass"
    )
    Path("own.py").write_text(source)
    cfxkit.run(pipeline | {"recommender": "own.py:Mine"}, out="out")
    Path("ran").unlink()
    Path("own.py").write_text(source + "\n")
    assert main(["explain", "out", "--user", "u1"]) == 0
    printed = capsys.readouterr().out
    assert "By accent" in printed and "--plugin" in printed and not Path("ran").exists()
    assert main(["explain", "out", "--user", "u1", "--plugin", "own.py"]) == 0
    assert "Recommendations" in capsys.readouterr().out


def test_an_object_or_class_of_a_plugin_is_the_component_of_that_name(run):
    size, _ = run({"use": "accent", "k": 3})
    assert run(Accent(k=3)) == run({"use": Accent, "k": 3}) == (size, True)


def test_a_notebooks_class_counts_by_its_code_and_all_that_it_refers_to(run):
    cells = {"__name__": "__main__"}
    source = SOURCE.replace("return options.count", "return options.count + EXTRA[0]").replace(
        "from __future__", "#"
    )
    results = []
    for cell in (
        source + "EXTRA = [0]",
        source,
        "EXTRA[0] = 1",
        "def count(options): return 3",
        source.replace("-count", "-2*count"),
    ):
        exec(cell, cells)
        results.append(run(cells["Newest"]()))
    assert results == [(1, False), (1, True), (2, False), (3, False), (4, False)]


def test_an_objects_state_counts_in_full(run):
    @frozen(eq=False)
    class FromArray:
        sizes: np.ndarray

        @cfxkit.per_user
        def generate(self, query, context):
            return Proposal.of(query.history[: self.sizes[5000]])

    class Plain:
        def __init__(self, size):
            self.size = size

        def generate(self, queries, context):
            return [Proposal.of(query.history[: self.size]) for query in queries]

    one, two = np.ones(10_000, int), np.where(np.arange(10_000) == 5000, 2, 1)
    assert repr(one) == repr(two)
    assert [run(FromArray(sizes)) for sizes in (one, two, one.copy())] == [(1, False), (2, False), (1, True)]
    assert [run(Plain(size)) for size in (1, 2, 1)] == [(1, False), (2, False), (1, True)]


def test_a_script_finds_its_own_run_again_in_a_new_process():
    taste_log().to_csv("log.csv")
    pipeline = "{'recommender': 'ease', 'methods': {'m': {'generator': Newest()}}}"
    call = f"cfxkit.run({pipeline}, interactions='log.csv')"
    Path("script.py").write_text(
        SOURCE.replace("= 1", "= 1; needs = {'what-if', 'influence', 'gradient'}") + call
    )
    for seed in "12":
        subprocess.run([sys.executable, "script.py"], check=True, env=os.environ | {"PYTHONHASHSEED": seed})
    assert len(list(Path("runs").iterdir())) == 1


def test_a_value_has_one_fingerprint_and_no_other_value_has_it():
    def values():
        weights = torch.arange(4.0)
        ordinary = [
            re.compile("a"),
            re.compile("b"),
            np.log,
            np.exp,
            torch.relu,
            "a".join,
            "b".join,
            {1, 2},
            (1, 2),
        ]
        return [*ordinary, weights, weights.flip(0), partial(max, 1), partial(max, 2), lambda: 1, lambda: 2]

    first, second = ([Digest().of(value) for value in values()] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)
    opaque = sqlite3.connect(":memory:")
    assert Digest().of(opaque) != Digest().of(opaque)


def test_editing_or_upgrading_a_package_is_noticed(run, site):
    results = []
    for source, version in ((SOURCE, "1.0"), (SOURCE, "1.0"), (SOURCE, "1.1"), (EDITED, "1.1")):
        site(source, version)
        results.append(run("newest"))
    assert results == [(1, False), (1, True), (1, False), (2, False)]


def test_old_code_in_memory_is_not_cached_as_the_new_code_on_disk(run, site):
    site(SOURCE)
    Registry()
    Path("site/mine.py").write_text(EDITED)
    assert run("newest") == (1, False)
    site(EDITED)
    assert run("newest") == (2, False)


@pytest.mark.parametrize(
    ("source", "needs", "message"),
    [
        (SOURCE, "cfxkit[all] >=99", "needs cfxkit>=99"),
        ("print('hello')\nraise SystemExit(3)", "cfxkit", "SystemExit"),
        ("from cfxkit import NewThing", "cfxkit", "NewThing"),
        (SOURCE.replace("cfxkit_counterfactual_generators", "cfxkit_new_things"), "cfxkit", "unknown hook"),
    ],
)
def test_a_plugin_that_cannot_load_harms_only_its_own_pipelines(run, site, capsys, source, needs, message):
    site(source, needs=needs)
    assert run("verified")[0]
    with pytest.raises(InputError, match=f"The plugin mine failed to load.*{message}"):
        run("newest")
    assert main(["plugins", "--json"]) == 0
    assert capsys.readouterr().out.startswith("[")
