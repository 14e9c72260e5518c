"""Runs a pipeline in a process of its own, and watches each stage's time and memory."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

import cfxkit

# As in a notebook that has been in use: the libraries are imported already.
THROUGH_THE_API = """
import importlib, sys, time, cfxkit
for name in sys.argv[3:]:
    importlib.import_module(name)
start = time.perf_counter()
cfxkit.run(sys.argv[1], out=sys.argv[2], progress=True)
print(time.perf_counter() - start)
"""


@dataclass
class Watched:
    run: cfxkit.Run
    seconds: float
    stages: dict
    """By stage and method, seconds."""
    gigabytes: dict
    """Likewise, the most that the process held."""

    def total(self, *names):
        return sum(seconds for (name, _), seconds in self.stages.items() if name in names)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(own)}" for key, own in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def watch(pipeline, folder, arguments=(), imported=None):
    """Through the command line, or with `imported` through the API. The cache is in `folder`."""
    folder = Path(folder)
    file = folder / f"{len(list(folder.glob('*.toml')))}.toml"
    file.write_text("\n".join(f"{key} = {toml(value)}" for key, value in pipeline.items()))
    out = file.with_suffix("")
    command = ["-m", "cfxkit", "run", file, "--out", out, *arguments]
    start, peak, gigabytes, lines = time.perf_counter(), [0], {}, []
    process = psutil.Popen(
        [sys.executable, *(["-c", THROUGH_THE_API, file, out, *imported] if imported else command)],
        env=os.environ | {"CFXKIT_CACHE": str(folder / "cache")},
        stdout=subprocess.PIPE if imported else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )

    def sample():
        while process.poll() is None:
            try:
                peak[0] = max(peak[0], process.memory_info().rss)
            except psutil.Error:
                return
            time.sleep(0.05)

    threading.Thread(target=sample, daemon=True).start()
    for line in process.stderr:
        lines.append(line)
        if stage := re.fullmatch(r"([\w-]+) ?(.*): ([\d.]+ s|cached)\n", line):
            gigabytes[stage[1], stage[2]], peak[0] = max(peak[0], process.memory_info().rss) / 1e9, 0
    printed = process.communicate()[0]
    assert process.returncode == 0, "".join(lines)
    seconds, run = float(printed) if imported else time.perf_counter() - start, cfxkit.open_run(out)
    stages = {
        (own["name"], own["method"] or ""): own["seconds"]
        for own in run.manifest["stages"]
        if not own["cached"]
    }
    return Watched(run, seconds, stages, gigabytes)
