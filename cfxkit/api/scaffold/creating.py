"""A new plugin: an installable package with a working component, its test and a pipeline."""

import importlib.metadata
import importlib.resources
import importlib.util
import os
import re
import tempfile
from pathlib import Path

import jinja2

from cfxkit.base.errors import InputError, is_full_disk, suggest
from cfxkit.components.hooks import KINDS
from cfxkit.pipeline.registry import Registry

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_LONGEST_NAME = 60


def create_plugin(folder: Path, kind: str) -> Path:
    name = folder.name
    if kind not in KINDS:
        raise InputError(f"Unknown kind {kind!r}. {suggest(kind, KINDS)}")
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"{name!r} cannot name a plugin. Start with a letter, and use up to {_LONGEST_NAME} letters, "
            "digits and single hyphens or underscores, as in my-plugin."
        )
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists, and was left as it is. Choose another name.")
    words = re.split("[-_]", re.sub("^cfxkit[-_]", "", name.lower()))
    # The prefix keeps a plugin called `random` or `test` from hiding another module.
    package = "_".join(["cfxkit", *words])
    installed_names = [component.name for component in Registry().of_kind(kind)]
    if importlib.util.find_spec(package) or name in installed_names:
        raise InputError(f"A plugin or {kind} named {name!r} is installed already. Choose another name.")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            for file, text in _files(name, package, _class_name(words), kind).items():
                path = Path(draft, name, file)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, "utf-8")
            Path(draft, name).rename(folder)
    except OSError as error:
        if is_full_disk(error):
            raise
        raise InputError(f"Cannot create {folder}: {error.strerror}.") from None
    return folder


def _class_name(words: list[str]) -> str:
    name = "".join(map(str.capitalize, words))
    return name if name.isidentifier() and name not in ("None", "True", "False", "Path") else f"My{name}"


def _files(name: str, package: str, cls: str, kind: str) -> dict[str, str]:
    source = importlib.resources.files("cfxkit.api.scaffold.components") / f"{kind.replace('-', '_')}.py"
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("cfxkit.api.scaffold"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    values = {
        "name": name,
        "package": package,
        "cls": cls,
        "kind": kind,
        "version": importlib.metadata.version("cfxkit"),
    }
    template_by_file = {
        "pyproject.toml": "pyproject.toml.jinja",
        "pipeline.toml": "pipeline.toml.jinja",
        "README.md": "README.md.jinja",
        f"tests/test_{package}.py": "test.py.jinja",
    }
    if kind == "dataset":
        template_by_file["histories.json"] = "histories.json.jinja"
    files = {}
    for file, template in template_by_file.items():
        files[file] = templates.get_template(template).render(values)
    code = re.sub(
        r'\bExample\b|"example"',
        lambda found: cls if found[0] == "Example" else f'"{name}"',
        source.read_text("utf-8"),
    )
    return files | {f"{package}/__init__.py": code}
