"""cfxkit and third-party plugins, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from manual import ROOT, follow
from samples import EXAMPLES

import cfxkit

INSTALL = ("-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target")


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def python(site):
    """It looks in `site` first."""

    def call(*arguments, cwd=None):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return call


def is_in_use(python, site):
    paths = python("-c", "import cfxkit, cfxkit_recbole; print(cfxkit.__file__, cfxkit_recbole.__file__)")
    return paths.count(str(site)) == 2


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone")
def test_the_tutorial_works_on_an_install_from_a_git_url(python, site, tmp_path):
    listed = subprocess.check_output(
        ["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in filter(
        lambda name: (ROOT / name).is_file(), listed.split("\0")
    ):  # with what is not committed yet
        copy = Path("repository", name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "All"],
    ):
        subprocess.run(["git", *words], cwd="repository", check=True, capture_output=True)
    python(*INSTALL, site, f"git+{(tmp_path / 'repository').as_uri()}")
    assert is_in_use(python, site)

    def call(words, folder):
        # cfxkit's own environment is not the test's to change, so the plugin is linked into `site`.
        if words == ["pip", "install", "-e", "."]:
            python(*INSTALL, site, folder)
            shutil.rmtree(site / "cfxkit_rarest")
            (site / "cfxkit_rarest").symlink_to(folder / "cfxkit_rarest")
            return ""
        return python("-m", *words, cwd=folder)

    run = cfxkit.open_run(follow("docs/tutorial.md", tmp_path, call) / "rare")
    assert {(row.method, row.baseline) for row in run.comparisons} == {("rarest", "accent")}
    assert run.manifest["config"]["methods"]["rarest"]["generator"]["rarity"] == 1
    assert run.metric("rarest", "caused_rate").value > 0.9
    assert "“rarest”" in (run.folder / "report.html").read_text("utf-8")


def test_the_example_plugin_installs_passes_its_tests_and_runs(python, site):
    plugin = shutil.copytree(EXAMPLES / "cfxkit-recency", "plugin")
    python(*INSTALL, site, f"./{plugin}")
    shutil.rmtree("plugin/cfxkit_recency")
    python("-m", "pytest", plugin)
    python("-m", "cfxkit", "run", "plugin/pipeline.toml", "--out", "out")
    run = cfxkit.open_run("out")
    assert run.metric("recent", "age").value < run.metric("verified", "age").value
    assert run.metric("recent", "caused_rate").value > 0.9


def test_the_installed_wheel_runs_the_quick_start(python, site, tmp_path):
    python("-m", "build", "--no-isolation", "--outdir", "dist", ROOT)
    python(*INSTALL, site, *tmp_path.glob("dist/*.whl"))
    assert is_in_use(python, site)
    packages = [folder for folder in site.glob("cfxkit*") if folder.suffix != ".dist-info"]
    assert all((folder / "py.typed").exists() for folder in packages)
    assert (site / "cfxkit" / "pipeline.schema.json").exists() and list(
        site.glob("*.dist-info/licenses/LICENSE")
    )
    printed = python("-m", "cfxkit", "run", EXAMPLES / "quickstart.toml", "--out", "quick")
    assert "in your list because of" in " ".join(printed.split())
    assert cfxkit.open_run("quick").metric("because", "caused_rate").value > 0.99

    cheaper = "evaluate.retrain={random_control=false, steps=150}"
    printed = python("-m", "cfxkit", "run", EXAMPLES / "ml-100k.toml", "--out", "out", "--set", cheaper)

    run = cfxkit.open_run("out")
    assert "You were recommended" in printed
    assert run.metric("accent", "found_rate").n == 943
    assert run.metric("accent", "found_rate").value > 0.8
    assert "(checked by fine-tuning the model)" in " ".join(printed.split())
    assert run.metric("aligned", "caused_rate").value > 0.2 + run.metric("accent", "caused_rate").value
    for cohort in ("niche", "blockbuster"):
        assert run.metric("aligned", "epd", cohort).value < run.metric("accent", "epd", cohort).value / 10
    assert run.metric("model:neumf", "ndcg@10").value >= 0.35
    assert run.metric("model:popularity", "ndcg@10").value < 0.25
    assert run.metric("popular", "epd", "niche").value > run.metric("accent", "epd", "niche").value
    assert "cannot rank methods" in (tmp_path / "out" / "report.html").read_text("utf-8")
