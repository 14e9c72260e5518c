"""Whether the files of a run's folder are as the run wrote them."""

from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from safetensors import SafetensorError, safe_open

from cfxkit.errors import InputError
from cfxkit.fingerprints import content_hash


def checksums_in(folder: Path) -> dict[str, dict[str, Any]]:
    """For the manifest: the size and hash of each file, at any depth."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {
        file.relative_to(folder).as_posix(): {"bytes": file.stat().st_size, "sha256": content_hash(file)}
        for file in files
    }


def require_intact(folder: Path, manifest: Mapping[str, Any], names: Iterable[str]) -> None:
    """Raises InputError for the first of these files or subfolders that is missing or damaged."""
    checksums = manifest.get("checksums", {})  # cfxkit 0.3.0 stored none
    for name in names:
        inside = [file for file in checksums if PurePosixPath(file).is_relative_to(name)]
        for file in inside or [name]:
            if problem := _problem(folder / file, checksums.get(file)):
                raise damage_error(folder / file, manifest, problem)


def damage_error(file: Path, manifest: Mapping[str, Any], problem: str) -> InputError:
    if "checksums" in manifest:
        return InputError(f"{file} {problem}. Repeat the run to write it again.")
    return InputError(f"{file} {problem}. An earlier cfxkit wrote it, so repeat the run into a new folder.")


def _problem(file: Path, expected: Mapping[str, Any] | None) -> str | None:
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
