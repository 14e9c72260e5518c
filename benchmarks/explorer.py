"""The report's size and the explorer's delay, for all users of ML-1M: python benchmarks/explorer.py"""

import re
import shutil
import subprocess
import sys
import tempfile
import time

import httpx
import numpy as np
from pages import publish
from playwright.sync_api import sync_playwright
from setting import SHARED

import cfxkit
from cfxkit.results.folder import open_data

USERS = 100
METHODS = {
    "accent": {"generator": "accent"},
    "fia": {"generator": "fia"},
    "popular": {"generator": {"use": "top-popular", "size_from": "accent"}},
    "random": {"generator": {"use": "random", "size": 13}},  # as long as the sets of `aligned`
}


def what_if_seconds(run):
    """Over HTTP, without three items, for random users and the one with the longest history."""
    data = open_data(run)
    seconds = []
    users = [*np.random.default_rng(0).permutation(data.n_users)[: USERS - 1], data.train.lengths.argmax()]
    with subprocess.Popen(
        [sys.executable, "-m", "cfxkit", "serve", run.folder, "--port", "0"],
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        address, token = re.search(r"(http\S+)\?token=(\S+)", server.stdout.readline()).groups()
        client = httpx.Client(base_url=address, params={"token": token}, trust_env=False)
        for user in users:
            without = [data.item_ids[item] for item in data.train.of(user)[-3:]]
            start = time.perf_counter()
            client.post(
                "api/what-if", json={"user": data.user_ids[user], "without": without}
            ).raise_for_status()
            seconds.append(time.perf_counter() - start)
        server.terminate()
    return seconds


def report_seconds(run):
    """Until it has loaded, and then until a first search shows."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto((run.folder / "report.html").as_uri())
        loaded = time.perf_counter()
        page.get_by_label("Words").fill("star wars")
        page.get_by_text("of 6,040 users match").wait_for()
        return loaded - start, time.perf_counter() - loaded


def main():
    rows = []
    for model in ("ease", "neumf"):
        with tempfile.TemporaryDirectory() as folder:
            pipeline = {
                "data": {"split": "leave-last"},
                "recommender": model,
                "methods": METHODS,
                "evaluate": {"verify": "none"},
            }
            run = cfxkit.run(pipeline, interactions=SHARED / "data" / "ml-1m", out=folder)
            delays = (f"{1000 * delay:.0f}" for delay in np.quantile(what_if_seconds(run), [0.5, 1]))
            size = (run.folder / "report.html").stat().st_size / 1e6
            rows.append(
                [f"`{model}`", *delays, f"{size:.1f}", *(f"{seconds:.2f}" for seconds in report_seconds(run))]
            )
    header = ["Model", "What-if, median ms", "Slowest, ms", "Report, MB", "Opens in, s", "First search, s"]
    publish("speed", "explorer", header, rows)


if __name__ == "__main__":
    main()
