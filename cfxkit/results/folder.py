"""A run on disk. Files appear whole or not at all, and only in a folder that belongs to the same run."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import attrs
import msgspec
from safetensors import SafetensorError, safe_open

from cfxkit.base.cache import claim
from cfxkit.base.errors import InputError
from cfxkit.base.hashing import content_hash
from cfxkit.base.progress import Progress
from cfxkit.data.dataset import Dataset
from cfxkit.results.manifest import Checksum, Manifest
from cfxkit.results.records import Comparison, Explanation, Measurement, ReasonExplanation, Run, UserValues

FORMAT = 1
DATA = "data.safetensors"
REPORT = "report.html"
_EXPLANATIONS = "explanations.jsonl"
_METRICS = "metrics.json"
_COMPARISONS = "comparisons.json"
_MANIFEST = "manifest.json"
_BY_USER = "user_metrics.safetensors"
_TABLES = (_EXPLANATIONS, _METRICS, _COMPARISONS, _BY_USER)
_OWNER = ".cfxkit-run-"
"""Starts the name of an empty file; the rest is the key of the run that owns the folder."""
_DRAFT = ".draft-"


class RunFolder:
    def __init__(self, path: Path, key: str) -> None:
        self.path = path
        self.key = key
        self._marker = path / f"{_OWNER}{key}"
        self._refuse_if_taken()

    def finished(self, progress: Progress) -> Run | None:
        """The run, if all of its files are intact and no user or LLM call failed."""
        if not (self.path / _MANIFEST).exists():
            return None
        try:
            run = open_run(self.path)
            require_intact(self.path, run.manifest, run.manifest["files"])
        except InputError:
            progress.say(f"{self.path} has a damaged or missing file, so it is written again.")
            return None
        answered = not any(usage["failed"] for usage in run.manifest["llm"].values())
        if answered and all(explanation.status != "error" for explanation in run.explanations):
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
            self._remove_files_not_in(Path(draft))
            for file in sorted(Path(draft).iterdir(), key=lambda file: file.name == _MANIFEST):
                if file.is_dir():
                    shutil.rmtree(self.path / file.name, ignore_errors=True)
                file.replace(self.path / file.name)

    def _remove_files_not_in(self, draft: Path) -> None:
        """Those that an earlier attempt wrote, and that this one does not replace."""
        written = self._earlier_manifest().get("files", ())
        for file in self.path.iterdir():
            if file.name in written and not (draft / file.name).exists():
                if file.is_dir():
                    shutil.rmtree(file, ignore_errors=True)
                else:
                    file.unlink()

    def _earlier_manifest(self) -> Mapping[str, Any]:
        with suppress(InputError):
            return _read_manifest(self.path)
        return {}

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
        has_owner = any(self.path.glob(f"{_OWNER}*"))
        # Copying a folder's visible files leaves the marker behind.
        if not has_owner and self._earlier_manifest().get("key") == self.key:
            return
        held = (
            "a different run: its pipeline, data, code or libraries differ"
            if has_owner
            else "files that cfxkit did not write for this run"
        )
        raise InputError(f"{self.path} holds {held}. Nothing was changed. Choose another folder with --out.")


def write_tables(run: Run, folder: Path) -> None:
    """Write the run's tables, and its manifest with a list of what `folder` then holds."""
    (folder / _EXPLANATIONS).write_bytes(
        _one_line_each(msgspec.json.Encoder().encode_lines(run.explanations))
    )
    _write_json(folder / _METRICS, [attrs.asdict(row) for row in run.metrics])
    _write_json(folder / _COMPARISONS, [attrs.asdict(row) for row in run.comparisons])
    (folder / _BY_USER).write_bytes(run.by_user.to_bytes())
    run.manifest["files"] = sorted(file.name for file in folder.iterdir())
    run.manifest["checksums"] = checksums_in(folder)
    _write_json(folder / _MANIFEST, run.manifest)


def open_run(folder: str | os.PathLike[str]) -> Run:
    """Read a finished run's folder."""
    path = Path(folder)
    manifest = _read_manifest(path)
    pools = [Path(pool["file"]).name for pool in manifest["reasons"].values()]
    require_intact(path, manifest, [*_TABLES, *pools])
    with _reading(path / _METRICS, manifest) as file:
        metrics = msgspec.json.decode(file.read_bytes(), type=list[Measurement])
    with _reading(path / _EXPLANATIONS, manifest) as file:
        explanations = _read_explanations(file)
        # Without a checksum, only the count shows that the file was cut at the end of a line.
        expected = sum(row.n for row in metrics if (row.metric, row.cohort) == ("found_rate", "all"))
        if len(explanations) < expected:
            raise ValueError(f"it has {len(explanations):,} of its {expected:,} lines")
    with _reading(path / _COMPARISONS, manifest) as file:
        comparisons = msgspec.json.decode(file.read_bytes(), type=list[Comparison])
    comparisons = [test for test in comparisons if test.difference is not None]  # 0.3.0 tested NaN too
    return Run(path, explanations, metrics, comparisons, manifest, UserValues.load(path / _BY_USER))


def open_data(run: Run) -> Dataset:
    require_intact(run.folder, run.manifest, [DATA])
    return Dataset.load(run.folder / DATA)


def require_model_files(run: Run) -> None:
    """A recommender names its files as it likes, so they are all that cfxkit did not write itself."""
    names = [name for name in run.manifest["files"] if name not in (DATA, REPORT, *_TABLES)]
    require_intact(run.folder, run.manifest, names)


def as_run(run: Run | str | os.PathLike[str]) -> Run:
    return run if isinstance(run, Run) else open_run(run)


def _read_manifest(folder: Path) -> Manifest:
    file = folder / _MANIFEST
    try:
        content = msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
        if content.get("format") != FORMAT:
            raise InputError(
                f"{folder} has format {content.get('format')}; this cfxkit reads format {FORMAT}."
            )
        return msgspec.convert(content, Manifest)
    except OSError as error:
        raise InputError(f"{folder} does not hold a finished run: {error}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{file} is damaged: {error}. Repeat the run to write it again.") from None


def _read_explanations(file: Path) -> list[Explanation | ReasonExplanation]:
    lines = msgspec.json.Decoder(dict[str, Any]).decode_lines(file.read_bytes())
    return list(map(_read_line, lines))


def _read_line(line: dict[str, Any]) -> Explanation | ReasonExplanation:
    if "ranking" in line:
        return msgspec.convert(line, ReasonExplanation)
    # cfxkit 0.3.0 explained only first items, by what would overtake them.
    line.setdefault("rank", None if line.get("recommended") is None else 1)
    line.setdefault("aim", None if line.get("replacement") is None else "overtake")
    return msgspec.convert(line, Explanation)


@contextmanager
def _reading(file: Path, manifest: Manifest) -> Iterator[Path]:
    try:
        yield file
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise damage_error(file, manifest, f"is damaged: {error}") from None


def _write_json(path: Path, value: Any) -> None:
    content = msgspec.json.encode(value, enc_hook=lambda scalar: scalar.item())
    path.write_bytes(msgspec.json.format(content, indent=1) + b"\n")


def _one_line_each(lines: bytes) -> bytes:
    """Escape the characters that JSON allows raw but at which `str.splitlines` breaks."""
    for character in "\x85\u2028\u2029":
        lines = lines.replace(character.encode(), b"\\u%04x" % ord(character))
    return lines


def checksums_in(folder: Path) -> dict[str, Checksum]:
    """For the manifest: the size and hash of each file, at any depth."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {
        file.relative_to(folder).as_posix(): {"bytes": file.stat().st_size, "sha256": content_hash(file)}
        for file in files
    }


def require_intact(folder: Path, manifest: Manifest, names: Iterable[str]) -> None:
    """Raises InputError for the first of these files or subfolders that is missing or damaged."""
    checksums = manifest.get("checksums", {})  # cfxkit 0.3.0 stored none
    for name in names:
        inside = [file for file in checksums if PurePosixPath(file).is_relative_to(name)]
        for file in inside or [name]:
            if problem := _problem(folder / file, checksums.get(file)):
                raise damage_error(folder / file, manifest, problem)


def damage_error(file: Path, manifest: Manifest, problem: str) -> InputError:
    if "checksums" in manifest:
        return InputError(f"{file} {problem}. Repeat the run to write it again.")
    return InputError(f"{file} {problem}. An earlier cfxkit wrote it, so repeat the run into a new folder.")


def _problem(file: Path, expected: Checksum | None) -> str | None:
    if not file.exists():
        return "is missing"
    if expected is None:
        return _safetensors_problem(file) if file.suffix == ".safetensors" else None
    size = file.stat().st_size
    if size != expected["bytes"]:
        return f"is damaged: it has {size:,} bytes, and the run wrote {expected['bytes']:,}"
    if content_hash(file) != expected["sha256"]:
        return "is damaged: its content is not what the run wrote"
    return None


def _safetensors_problem(file: Path) -> str | None:
    """Its header gives its length, so a file that was cut short fails to open."""
    try:
        with safe_open(file, "numpy"):
            return None
    except (OSError, SafetensorError) as error:
        return f"is damaged: {error}"
