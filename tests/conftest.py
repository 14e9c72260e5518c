import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from llm_server import Server, completion, topics
from samples import HOSTILE, HOSTILE_NAME, taste_items, taste_log, taste_reasons
from threadpoolctl import threadpool_limits

import cfxkit

BROWSERS = ("chromium", "chromium-browser", "google-chrome")

if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core, which its threads would fight over
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    threadpool_limits(1)

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("CFXKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    given = os.environ.get("CFXKIT_SHARED")
    folder = Path(given or Path(__file__).resolve().parents[2] / "shared")
    if not (folder / "oracle").is_dir():
        if given:
            pytest.fail(f"CFXKIT_SHARED is {given}, but the reference data is not there")
        pytest.skip(f"needs the reference data, which may not be redistributed, in {folder}")
    return folder


@pytest.fixture
def pipeline():
    """A small, quick pipeline that a test may change."""
    return {
        "data": {"interactions": taste_log(), "split": "leave-last"},
        "recommender": {"use": "neumf", "embedding": 4, "hidden": [8, 4], "epochs": 12, "batch_size": 256},
        "methods": {"accent": {"generator": "accent"}},
        "evaluate": {"verify": "none"},
    }


@pytest.fixture
def server(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "OLLAMA_", "HOSTED_VLLM_", "LLAMAFILE_")):
            monkeypatch.delenv(name)
    server = Server()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := next(filter(None, map(shutil.which, BROWSERS)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs one of {', '.join(BROWSERS)} on PATH")
    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=program)
        yield started
        started.close()


@pytest.fixture
def page(browser):
    """It fails a test in which a script throws or a dialog opens, or anything is asked of the network."""
    context, faults = browser.new_context(), []
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on(
        "request",
        lambda sent: sent.url.startswith(("file:", "data:", "http://127.0.0.1:")) or faults.append(sent.url),
    )
    yield page
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def full_run(tmp_path_factory):
    """A run with every kind of method and with awkward text throughout, in a folder that was then moved."""
    folder, server = tmp_path_factory.mktemp("full"), Server()
    log, items = taste_log(), taste_items()
    items["title"] = [f"{HOSTILE} {title}" for title in items["title"]]
    (folder / "reasons.jsonl").write_text(
        "\n".join(json.dumps(row | {"reasons": [*row["reasons"][1:], HOSTILE]}) for row in taste_reasons(log))
    )
    server.respond = lambda prompt: completion(
        f"{HOSTILE} {topics(prompt)[1]['choices'][0]['message']['content']}"
    )
    selector = {"use": "causalx", "embedding": 8, "hidden": [8], "steps": 30, "count": 4, "beta": 0.0}
    pipeline = {
        "data": {"split": "leave-last"},
        "recommender": {"use": "ease", "l2": 5.0},
        "users": {"cohorts": ["niche"], "others": True},
        "llm": server.settings,
        "methods": {
            "verified": {"generator": "verified"},
            "filtered": {"filters": [{"use": "llm-profile", "shortlist": 1}], "generator": "cosine"},
            HOSTILE_NAME: {"generator": {"use": "random", "size_from": "verified"}},
            "causalx": {"reasons": {"use": "file", "path": folder / "reasons.jsonl"}, "selector": selector},
        },
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFXKIT_CACHE", str(folder / "cache"))
        cfxkit.run(pipeline, interactions=log, items=items, out=folder / "first")
    server.stop()
    (folder / "reasons.jsonl").unlink()
    return cfxkit.open_run((folder / "first").rename(folder / "moved"))
