"""Components as objects and in files, and when their cached results are still theirs."""

import importlib
import io
import os
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

import pytest
from attrs import frozen
from samples import stages, taste_log

import cfxkit
from cfxkit import InputError, Proposal
from cfxkit.cli import main
from cfxkit.pipeline.registry import Registry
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


@pytest.fixture(autouse=True)
def _forget_modules(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def run(pipeline):
    """The size of a generator's sets, and whether they came from the cache."""

    def call(generator, **options):
        changed = pipeline | {
            "recommender": "ease",
            "users": {"ids": ["u1"]},
            "methods": {"m": {"generator": generator}},
        }
        done = cfxkit.run(changed, out=f"run-{len(list(Path().glob('run-*')))}", **options)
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


def counting(body, top=""):
    """The plugin, with another body for its function `count`."""
    return SOURCE.replace("def count(", f"{top}\ndef count(").replace("return options.count", body)


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        (counting("return PARAMS['size']", "from settings import PARAMS"), "settings.py"),
        (counting("return helper.size()", "import helper"), "settings.py"),
        (counting("import helper; return helper.size()"), "settings.py"),
        (counting("from parts.inner import PARAMS; return PARAMS['size']"), "parts/values.py"),
        (counting("return importlib.import_module('helper').size()", "import importlib"), "settings.py"),
        (
            counting("return int(TEXT[-2])", "import pathlib; TEXT = pathlib.Path('size.txt').read_text()"),
            "size.txt",
        ),
    ],
    ids=["value", "helper's helper", "late import", "package", "import_module", "named file"],
)
def test_an_edit_to_what_a_file_imports_is_noticed(run, source, edited):
    Path("own.py").write_text(source)
    Path("helper.py").write_text("from settings import PARAMS\ndef size(): return PARAMS['size']")
    Path("parts").mkdir()
    Path("parts/__init__.py").touch()
    Path("parts/inner.py").write_text("from .values import PARAMS")
    Path(edited).write_text("PARAMS = {'size': 1}")
    assert run("own.py:Newest") == (1, False)
    Path("unrelated.py").write_text("print('not imported')")
    assert run("own.py:Newest") == (1, True)
    Path(edited).write_text("PARAMS = {'size': 2}")
    assert [run("own.py:Newest"), run("own.py:Newest")] == [(2, False), (2, True)]


def test_files_in_two_folders_each_get_their_own_neighbour(run):
    for size in (1, 2):
        Path(f"try{size}").mkdir()
        Path(f"try{size}/own.py").write_text(counting("return SIZE", "from settings import SIZE"))
        Path(f"try{size}/settings.py").write_text(f"SIZE = {size}")
    assert [run(f"try{size}/own.py:Newest") for size in (1, 2, 1)] == [(1, False), (2, False), (1, True)]


def test_a_file_that_loads_unnamed_code_is_not_cached(run):
    Path("own.py").write_text(counting("return runpy.run_path('size' + '.py')['SIZE']", "import runpy"))
    for size in (1, 2):
        Path("size.py").write_text(f"SIZE = {size}")
        assert run("own.py:Newest") == (size, False)


def test_a_module_that_was_edited_before_its_first_run_is_not_cached(run, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("loose.py").write_text(counting("return SIZE[0]", "from settings import SIZE"))
    Path("settings.py").write_text("SIZE = [1]")
    old = importlib.import_module("loose").Newest()
    Registry()
    Path("settings.py").write_text("SIZE = [1 + 1]")
    assert run(old) == (1, False)
    del sys.modules["loose"], sys.modules["settings"]
    new = importlib.import_module("loose").Newest()
    assert [run(new), run(new)] == [(2, False), (2, True)]


def test_upgrading_a_library_that_a_file_imports_is_noticed(run, monkeypatch):
    record = Path("site-packages/size_kit-1.dist-info")
    record.mkdir(parents=True)
    (record / "RECORD").write_text("sizes.py,,\n")
    monkeypatch.syspath_prepend(record.parent.absolute())
    Path("own.py").write_text(counting("import sizes; return sizes.size()"))
    results = []
    for version, size in (("1.0", "1"), ("1.0", "1"), ("2.0", "1 + 1")):
        (record / "METADATA").write_text(f"Name: size-kit\nVersion: {version}\n")
        Path("site-packages/sizes.py").write_text(f"def size(): return {size}")
        sys.modules.pop("sizes", None)
        results.append(run("own.py:Newest"))
    assert results == [(1, False), (1, True), (2, False)]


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


@frozen
class Reading:
    """Its sets are as large as a stream says."""

    stream: object

    @cfxkit.per_user
    def generate(self, query, context):
        self.stream.seek(0)
        return Proposal.of(query.history[: int(self.stream.read())])


class Holding:
    def __init__(self, stream):
        self.stream = stream

    generate = Reading.generate


@pytest.mark.parametrize("component", [Reading, Holding])
def test_components_that_hold_different_streams_are_not_confused(run, component):
    Path("size").write_text("3")
    with Path("size").open() as file:
        streams = [io.StringIO("1"), io.StringIO("2"), file]
        assert [run(component(stream)) for stream in streams] == [(1, False), (2, False), (3, False)]


def test_a_notebooks_class_is_cached_only_under_its_identity(run):
    cells = {"__name__": "__main__"}
    exec(counting("return SIZE").replace("from __future__", "#") + "SIZE = 1", cells)
    assert [run(cells["Newest"]()), run(cells["Newest"]())] == [(1, False), (1, False)]
    cells["Newest"].identity = lambda self: f"size {cells['SIZE']}"
    assert [run(cells["Newest"]()), run(cells["Newest"]())] == [(1, False), (1, True)]
    cells["SIZE"] = 2
    assert run(cells["Newest"]()) == (2, False)


def test_only_what_depends_on_an_unidentified_component_is_recomputed(pipeline):
    stream = io.StringIO("1")
    generator = Holding(stream)
    generator.batch_users = 20
    pipeline["recommender"] = "ease"
    pipeline["methods"] |= {
        "m": {"generator": generator},
        "after": {"generator": {"use": "random", "size_from": "m"}},
    }
    cfxkit.run(pipeline, out="out")
    entries = set(Path("cache/stages").iterdir())
    stream.seek(0)
    stream.write("2")
    second = cfxkit.run(pipeline, out="out")
    assert {len(row.removed) for row in cfxkit.open_run("out").explanations if row.method != "accent"} == {2}
    cached = stages(second, cached=True)
    assert {("data", None), ("train", None), ("generate", "accent")} < set(cached)
    assert {method for _, method in cached} == {None, "accent"}
    assert set(Path("cache/stages").iterdir()) == entries
    assert len(entries) == len(cached)


def test_a_file_finds_its_own_run_again_in_a_new_process():
    taste_log().to_csv("log.csv")
    Path("own.py").write_text(counting("import helper; return helper.SIZE"))
    Path("helper.py").write_text("import json, numpy\nSIZE = 1")
    Path("p.toml").write_text(
        'data.interactions = "log.csv"\nrecommender = "ease"\nmethods.m.generator = "own.py:Newest"'
    )
    cfxkit.run("p.toml")
    command = [sys.executable, "-m", "cfxkit", "run", "p.toml"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": "1"})
    assert len(list(Path("runs").iterdir())) == 1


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
