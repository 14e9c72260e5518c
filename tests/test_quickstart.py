"""The quick start, from a built wheel installed outside the checkout."""

import os
import subprocess
import sys

from samples import EXAMPLES

import cfxkit


def test_the_installed_wheel_runs_the_quick_start(tmp_path):
    def python(*arguments, **options):
        return subprocess.run(
            [sys.executable, *arguments], check=True, capture_output=True, text=True, **options
        ).stdout

    python("-m", "build", "--no-isolation", "--outdir", "dist", EXAMPLES.parent)
    python(
        "-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", *tmp_path.glob("dist/*.whl")
    )
    installed = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = python(
        "-c", "import cfxkit, cfxkit_recbole; print(cfxkit.__file__, cfxkit_recbole.__file__)", **installed
    )
    assert where.count(str(tmp_path / "site")) == 2
    printed = python("-m", "cfxkit", "run", EXAMPLES / "quickstart.toml", "--out", "out", **installed)

    run = cfxkit.open_run("out")
    assert "You were recommended" in printed
    assert run.metric("accent", "found_rate").n == 943
    assert run.metric("accent", "found_rate").value > 0.8
    assert "(checked by retraining the model)" in " ".join(printed.split())
    assert run.metric("aligned", "caused_rate").value > 2 * run.metric("accent", "caused_rate").value
    for cohort in ("niche", "blockbuster"):
        assert run.metric("aligned", "epd", cohort).value < run.metric("accent", "epd", cohort).value / 10
    assert run.metric("model:neumf", "ndcg@10").value >= 0.35
    assert run.metric("model:popularity", "ndcg@10").value < 0.25
    assert run.metric("popular", "epd", "niche").value > run.metric("accent", "epd", "niche").value
    assert "cannot rank methods" in (tmp_path / "out" / "report.html").read_text("utf-8")
