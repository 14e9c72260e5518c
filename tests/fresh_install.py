"""Installs cfxkit into a new environment of this Python, from a wheel and then from a git URL, and uses it.

python tests/fresh_install.py [ENVIRONMENT]    It downloads all dependencies, so it is not part of the tests.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from manual import ROOT, follow


def main(work, environment):
    venv.create(environment, with_pip=True, symlinks=os.name != "nt")
    programs = environment / ("Scripts" if os.name == "nt" else "bin")

    def call(words, folder=work):
        print("$", *words, flush=True)
        variables = os.environ | {"CFXKIT_CACHE": str(folder / "cache")}
        return subprocess.check_output(
            [programs / words[0], *words[1:]],
            cwd=folder,
            env=variables,
            encoding="utf-8",
        )

    def as_a_reader(words, folder):
        if words[-1] == ".[all]" or words[1:2] == ["serve"]:
            return ""
        return call(words, folder)

    # Older pips refuse a named requirement whose URL has no host.
    repository = ROOT.as_uri().replace("file://", "git+file://localhost")
    call(["pip", "wheel", "--no-deps", repository])
    (torch,) = (
        line for line in (ROOT / "constraints.txt").read_text().splitlines() if line.startswith("torch==")
    )
    for name, source in (("wheel", str(*work.glob("*.whl"))), ("git", f"cfxkit[all] @ {repository}")):
        call(["pip", "install", torch, source])
        folder = work / name
        folder.mkdir()
        follow("docs/index.md", folder, as_a_reader)
        call(
            [
                "cfxkit",
                "run",
                ROOT / "examples" / "quickstart.toml",
                "--set",
                "users.per_cohort=5",
                "--set",
                "users.others=false",
            ],
            folder,
        )
        if name == "git":
            plugin = follow("docs/tutorial.md", folder, as_a_reader)
            assert {
                row["method"] for row in json.loads((plugin / "rare" / "comparisons.json").read_text())
            } == {"rarest"}
            call(["cfxkit", "run", "pipeline.toml", "--set", "seed=1", "--workers", "2"], plugin)
        call(["pip", "uninstall", "--yes", "cfxkit"])
    print(f"Both ways work on Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1] if sys.argv[1:] else f"{temporary}/environment"))
