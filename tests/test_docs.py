"""The manual's code runs, its pipelines are valid, and its site builds."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import nbclient
import nbformat
import pytest
from manual import ROOT, assert_shown, blocks, commands
from samples import taste_items, taste_log, taste_reasons

import cfxkit
from cfxkit.cli import main
from cfxkit.cli.commands import cli
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.schema import pipeline_schema
from cfxkit.pipeline.validation import validate

# The tutorial is followed in test_installed.py.
PAGES = [
    "README.md",
    *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")) if page.stem != "tutorial"),
]
SCHEMA = json.loads((ROOT / "cfxkit" / "pipeline.schema.json").read_text())
BASE = 'data.interactions = "ratings.csv"\nrecommender = "ease"\nmethods.accent.generator = "accent"\n'
# These wait for Ctrl-C, a cluster or a download, and other tests cover them.
ONLY_PARSED = ("serve", "--workers", "--scheduler", "examples/")


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """The files that the manual speaks of. Its user 7 has the items 1 and 260, but not 50 or 318."""
    folder = tmp_path_factory.mktemp("reader")
    log = taste_log()
    history = log[log["user"] == "u7"]["item"].tolist()
    unseen = [item for item in log["item"].value_counts().index if item not in history]
    ids = dict(zip([*history[:3], *unseen[-2:]], ["1", "260", "1196", "50", "318"], strict=True))
    reasons = [
        row | {"user": row["user"][1:], "item": ids.get(row["item"], row["item"])}
        for row in taste_reasons(log)
    ]
    (folder / "reasons.jsonl").write_text("\n".join(map(json.dumps, reasons)))
    log.assign(user=log["user"].str[1:]).replace(ids).to_csv(folder / "ratings.csv", index=False)
    taste_items().replace(ids).to_csv(folder / "movies.csv", index=False)
    (folder / "plots.csv").touch()
    (folder / "dataset" / "ml-1m").mkdir(parents=True)
    return folder


@pytest.fixture
def reader(readers_folder, monkeypatch):
    shutil.copytree(readers_folder, ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path().absolute())
    yield
    sys.modules.pop("mine", None)


def check_pipeline(text):
    document = tomllib.loads(BASE.replace("ease", "neumf")) | tomllib.loads(text)
    jsonschema.validate(document, SCHEMA)
    if "checkpoint" not in text:  # test_recbole_checkpoints.py has real ones
        validate(document, None, Registry())


def run_command(words):
    if words[0] == "pytest":
        subprocess.run([sys.executable, "-m", *words, "-p", "no:cacheprovider"], check=True)
    elif words[0] == "cfxkit":
        cli.commands[words[1]].make_context(words[1], words[2:])
        if not any(word.startswith(ONLY_PARSED) for word in words):
            assert main(words[1:]) == 0, words


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_pages_code_runs(page, reader, capsys):
    everything = "".join(text for *_, text in blocks(page))
    names = {"__name__": "__main__"}
    if "cfxkit init" not in everything:
        Path("pipeline.toml").write_text(BASE)
    if "my-run" in everything:
        reasons = {"reasons": {"use": "file", "path": "reasons.jsonl"}, "selector": "random"}
        cfxkit.run(
            "pipeline.toml",
            overrides={"methods.reasons": reasons} if "Editor" in everything else {},
            out="my-run",
        )
    for language, file, text in blocks(page):
        printed = capsys.readouterr().out
        if language == "text":
            assert_shown(text, printed)
        if language == "toml":
            check_pipeline(text)
        if file:
            Path(file).write_text(text)
        elif language == "python" and page != "docs/models.md":  # test_own_models.py gives those their models
            exec(text, names)
        elif language == "sh":
            for words in commands(text):
                run_command(words)


def test_the_readme_quotes_the_quick_start():
    quote = re.findall(r"^> (.*)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    pipeline = tomllib.loads((ROOT / "examples" / "quickstart.toml").read_text("utf-8"))
    pipeline["users"] = {"ids": ["6"]}
    pipeline["methods"] = {"because": pipeline["methods"]["because"]}
    assert cfxkit.run(pipeline).explanations[0].text == " ".join(quote)


def test_the_table_of_layers_is_the_one_that_is_enforced():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    enforced = {
        (str(number), package)
        for number, layer in enumerate(reversed(layers), 1)
        for package in layer.split(" | ")
    }
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    assert set(re.findall(r"^\| (\d+) \| `(\w+)`", page, re.MULTILINE)) == enforced


def test_the_notebook_runs():
    notebook = nbformat.read(ROOT / "examples" / "from-a-dataframe.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert "image/svg+xml" in notebook.cells[-1].outputs[-1].data
    (folder,) = Path("runs").iterdir()
    run = cfxkit.open_run(folder)
    assert run.metric("rarest", "size").value > run.metric("verified", "size").value


def test_the_site_builds_with_a_reference_from_the_code():
    subprocess.run(
        [
            sys.executable,
            "-m",
            "mkdocs",
            "build",
            "-q",
            "-f",
            ROOT / "mkdocs.yml",
            "-d",
            Path("site").absolute(),
        ],
        check=True,
    )
    api, components = (Path("site", name).read_text("utf-8") for name in ("api.html", "components.html"))
    assert [name for name in cfxkit.__all__ if f'id="cfxkit.{name}"' not in api] == []
    assert 'id="cfxkit.Generator.depth"' in api
    assert "Rivals come from ranks 2 to k." in components


def test_the_shipped_schema_is_current_and_accepts_every_example():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert pipeline_schema(Registry()) == SCHEMA, "run: cfxkit schema > cfxkit/pipeline.schema.json"
    for example in ROOT.glob("examples/*.toml"):
        jsonschema.validate(tomllib.loads(example.read_text("utf-8")), SCHEMA)


@pytest.mark.parametrize(
    "mistake",
    [
        "sed = 1",
        'device = "gpu"',
        'recommender = "eaze"',
        'recommender = { use = "ease", l2 = 0 }',
        'recommender = { use = "neumf", epochs = "5" }',
        'data = { items = "movies.csv" }',
        'methods.m.generator = { use = "accent", kk = 5 }',
        'methods.m = { generator = "accent", filters = "random" }',
        "evaluate.retrain.groups = 1",
    ],
)
def test_the_schema_refuses_what_cfxkit_refuses(mistake, reader):
    document = tomllib.loads(BASE) | tomllib.loads(mistake)
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(document)
    with pytest.raises(cfxkit.InputError):
        validate(document, None, Registry())
