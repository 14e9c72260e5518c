"""A run on disk. Files appear whole or not at all, and only in a folder that belongs to the same run."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import attrs
import msgspec
from safetensors import SafetensorError

from cfxkit.cache import claim
from cfxkit.config.component import plain
from cfxkit.data.dataset import Dataset
from cfxkit.errors import InputError
from cfxkit.results import Comparison, Explanation, Measurement, ReasonExplanation, Run
from cfxkit.user_values import UserValues

FORMAT = 1
DATA, REPORT = "data.safetensors", "report.html"
_EXPLANATIONS, _METRICS, _COMPARISONS = "explanations.jsonl", "metrics.json", "comparisons.json"
_MANIFEST, _BY_USER = "manifest.json", "user_metrics.safetensors"
_OWNER = ".cfxkit-run-"
"""Starts the name of an empty file; the rest is the key of the run that owns the folder."""
_DRAFT = ".draft-"


class RunFolder:
    def __init__(self, path: Path, key: str) -> None:
        self.path, self._marker = path, path / f"{_OWNER}{key}"
        self._refuse_if_taken()

    def finished(self) -> Run | None:
        """The run, if it is all there and no user or LLM call failed."""
        with suppress(InputError):
            run = open_run(self.path)
            whole = all((self.path / name).exists() for name in run.manifest["files"])
            answered = not any(usage["failed"] for usage in run.manifest.get("llm", {}).values())
            if whole and answered and all(explanation.status != "error" for explanation in run.explanations):
                return run
        return None

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder to write into, whose files then move into place, the manifest last."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._refuse_if_taken()
        self._marker.touch()
        if len(list(self.path.glob(f"{_OWNER}*"))) > 1:  # another run claimed it in the same instant
            self._marker.unlink()
            self._refuse_if_taken()
        with claim(self.path / ".lock"), tempfile.TemporaryDirectory(prefix=_DRAFT, dir=self.path) as draft:
            for abandoned in self.path.glob(f"{_DRAFT}*"):  # by a run that was killed
                if not abandoned.samefile(draft):
                    shutil.rmtree(abandoned, ignore_errors=True)
            yield Path(draft)
            for file in sorted(Path(draft).iterdir(), key=lambda file: file.name == _MANIFEST):
                if file.is_dir():
                    shutil.rmtree(self.path / file.name, ignore_errors=True)
                file.replace(self.path / file.name)

    def _refuse_if_taken(self) -> None:
        existing = next(
            folder for folder in (self.path, *self.path.absolute().parents) if os.path.lexists(folder)
        )
        if not existing.is_dir():
            raise InputError(f"{existing} is not a folder. Choose another place with --out.")
        if not os.access(existing, os.W_OK | os.X_OK) and not self._marker.exists():
            raise InputError(f"Cannot write in {existing}. Choose another place with --out.")
        if existing != self.path or self._marker.exists() or not any(self.path.iterdir()):
            return
        held = (
            "a different run: its pipeline, data or code differ"
            if any(self.path.glob(f"{_OWNER}*"))
            else "files that cfxkit did not write"
        )
        raise InputError(f"{self.path} holds {held}. Nothing was changed. Choose another folder with --out.")


def write_tables(run: Run, folder: Path) -> None:
    """Write the run's tables, and its manifest with a list of what `folder` then holds."""
    (folder / _EXPLANATIONS).write_bytes(
        _one_line_each(msgspec.json.Encoder().encode_lines(map(attrs.asdict, run.explanations)))
    )
    _write_json(folder / _METRICS, run.metrics)
    _write_json(folder / _COMPARISONS, run.comparisons)
    (folder / _BY_USER).write_bytes(run.by_user.to_bytes())
    run.manifest["files"] = sorted(file.name for file in folder.iterdir())
    _write_json(folder / _MANIFEST, run.manifest)


def open_run(folder: str | os.PathLike[str]) -> Run:
    """Read a finished run's folder."""
    path = Path(folder)
    try:
        manifest = msgspec.json.decode((path / _MANIFEST).read_bytes(), type=dict[str, Any])
        if manifest.get("format") != FORMAT:
            raise InputError(
                f"{path} has format {manifest.get('format')}; this cfxkit reads format {FORMAT}."
            )
        explanations = [
            msgspec.convert(line, ReasonExplanation)
            if "ranking" in line
            else msgspec.convert(line, Explanation)
            for line in msgspec.json.Decoder(dict[str, Any]).decode_lines((path / _EXPLANATIONS).read_bytes())
        ]
        return Run(
            path,
            explanations,
            msgspec.json.decode((path / _METRICS).read_bytes(), type=list[Measurement]),
            msgspec.json.decode((path / _COMPARISONS).read_bytes(), type=list[Comparison]),
            manifest,
            UserValues.load(path / _BY_USER) if (path / _BY_USER).exists() else _values_in(explanations),
        )
    except (OSError, msgspec.DecodeError, SafetensorError) as error:
        raise InputError(f"{path} does not hold a finished run: {error}") from None


def open_data(run: Run) -> Dataset:
    try:
        return Dataset.load(run.folder / DATA)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot read {run.folder / DATA}: {error}. Repeat the run to write it again."
        ) from None


def as_run(run: Run | str | os.PathLike[str]) -> Run:
    return run if isinstance(run, Run) else open_run(run)


def _values_in(explanations: Sequence[Explanation | ReasonExplanation]) -> UserValues:
    """For a folder of cfxkit 0.2 or earlier: the values that its explanations show by themselves."""
    values: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    checked = {row.method for row in explanations if getattr(row, "holds", None) is not None}
    for row in explanations:
        values[row.method, "found_rate"][row.user] = found = row.status == "found"
        if isinstance(row, ReasonExplanation) and row.positives:
            values[row.method, "hit@1"][row.user] = found and row.ranking[0] in row.positives
        if isinstance(row, Explanation) and found:
            values[row.method, "size"][row.user] = len(row.removed)
        if isinstance(row, Explanation) and row.method in checked:
            values[row.method, "caused_rate"][row.user] = bool(row.holds)
    return UserValues.of(list(dict.fromkeys(row.user for row in explanations)), values)


def _write_json(path: Path, value: Any) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(plain(value)), indent=1) + b"\n")


def _one_line_each(lines: bytes) -> bytes:
    """Escape the characters that JSON allows raw but at which `str.splitlines` breaks."""
    for character in "\x85\u2028\u2029":
        lines = lines.replace(character.encode(), b"\\u%04x" % ord(character))
    return lines
