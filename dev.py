"""Sets up .venv with the locked versions, then runs one task in it. Needs only Python 3.11 or later.

python dev.py quickstart     explain all users of MovieLens 100K
python dev.py test [ARGS]    run pytest
python dev.py lint           run ruff, mypy and import-linter
python dev.py docs           serve the manual on loopback
python dev.py setup          only set up .venv
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "setup": [],
    "quickstart": [["cfxkit", "run", "examples/quickstart.toml"]],
    "test": [["pytest"]],
    "docs": [["mkdocs", "serve"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]],
}


def call(program, *arguments):
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def set_up():
    inputs = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(inputs + bytes(ROOT)).hexdigest()[:16]}"
    if not stamp.exists():
        print("Setting up .venv; this takes a few minutes, once.", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        call(
            "python",
            "-m",
            "pip",
            "install",
            "--quiet",
            "--constraint",
            "constraints.txt",
            "--editable",
            ".[dev]",
        )
        for old in ENVIRONMENT.glob("installed-*"):
            old.unlink()
        stamp.touch()


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("cfxkit needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    set_up()
    for command in TASKS[sys.argv[1]]:
        call(*command, *sys.argv[2:])
