"""`cfxkit new-plugin`: each kind is built and installed, passes its own test, and runs its own pipeline."""

import ast
import importlib
import runpy
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from samples import taste_items, taste_log

import cfxkit
from cfxkit.cli import main
from cfxkit.components.hooks import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_a_scaffold_works_as_it_is(kind, monkeypatch):
    name = f"my-{kind}"
    assert main(["new-plugin", name, "--kind", kind]) == 0
    package = f"cfxkit_{name.replace('-', '_')}"
    source = Path(name, package, "__init__.py").read_text()
    for node in ast.walk(ast.parse(source)):
        assert not (isinstance(node, ast.ImportFrom) and node.module.startswith("cfxkit"))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "cfxkit":
            assert node.attr in cfxkit.__all__

    (wheel,) = WheelBuilder(str(Path(name).absolute())).build(directory="dist")
    zipfile.ZipFile(wheel).extractall("site")
    monkeypatch.syspath_prepend(Path("site").absolute())
    importlib.invalidate_caches()
    try:
        (mark,) = runpy.run_path(str(Path(name, "tests", f"test_{package}.py").absolute()))[
            "test_conformance"
        ].pytestmark
        assert len(mark.args[1]) >= 3
        for case in mark.args[1]:
            case.values[0]()
        small = {} if kind == "dataset" else {"interactions": taste_log(), "items": taste_items()}
        run = cfxkit.run(f"{name}/pipeline.toml", **small)
    finally:
        del sys.modules[package]
    assert run.manifest["plugins"][package] == "0.1.0"
    assert all(row.value > 0.5 for row in run.metrics if row.metric == "found_rate")
    assert name in (run.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("taken", "ranker", "exists, and was left as it is"),
        ("my plugin", "ranker", "cannot name a plugin"),
        ("2fast", "ranker", "cannot name a plugin"),
        ("accent", "cohort", "installed already"),
        ("ease", "recommender", "installed already"),
        ("mine", "generator", "Choose from 'dataset'"),
    ],
)
def test_a_bad_name_or_kind_creates_nothing(name, kind, message, capsys):
    Path("taken").mkdir()
    assert main(["new-plugin", name, "--kind", kind]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().rglob("*")] == ["taken"]


@pytest.mark.parametrize("name", ["none", "json", "cfxkit-Two_words", "path"])
def test_any_allowed_name_gives_working_code(name):
    (source,) = cfxkit.new_plugin(name, "recommender").glob("cfxkit_*/__init__.py")
    assert list(runpy.run_path(str(source))["cfxkit_recommenders"]()) == [name]
