import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from llm_server import Server
from samples import taste_log
from threadpoolctl import threadpool_limits

if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core, which its threads would fight over
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    threadpool_limits(1)

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("CFXKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("CFXKIT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (folder / "oracle").is_dir():
        pytest.skip(f"needs the reference data, which may not be redistributed, in {folder}")
    return folder


@pytest.fixture
def pipeline():
    """A small, quick pipeline that a test may change."""
    return {
        "data": {"interactions": taste_log()},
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
