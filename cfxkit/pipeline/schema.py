"""The installed components described from their own definitions: as a listing, and as a JSON Schema."""

import inspect
from pathlib import Path
from typing import Any, get_args

import attrs
import msgspec

from cfxkit.base.devices import DeviceChoice
from cfxkit.base.options import REQUIRED, Folder, Frame
from cfxkit.components.hooks import KINDS, METRIC
from cfxkit.llm.settings import LLMSettings
from cfxkit.models.retraining import RetrainSettings
from cfxkit.pipeline.component import plain
from cfxkit.pipeline.options import alternatives, describe_type, option_fields, unreadable_options
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.spec import CandidateSettings, Evaluation, Explain, Rules, Users
from cfxkit.pipeline.validation import DEFAULT_SOURCE, NAMEABLE

Schema = dict[str, Any]
_BOUNDS = {">=": "minimum", ">": "exclusiveMinimum", "<=": "maximum", "<": "exclusiveMaximum"}
_NAME = {"type": "string", "description": "What to call this use of it, if it is listed twice."}
_FILE = {"type": "string", "pattern": r"\.py:\w+$", "description": "A class in a Python file."}


def pipeline_schema(registry: Registry) -> Schema:
    """Types, names and bounds. What depends on the data or on other keys is left to `cfxkit check`."""
    method = {
        "filters": _list_of("history-filter"),
        "generator": _one("counterfactual-generator"),
        "selector": _one("explanation-selector"),
        "reasons": _one("reason-source"),
        "ranker": _one("ranker"),
    }
    sections = {
        "seed": {"type": "integer", "default": 0},
        "device": {"enum": list(get_args(DeviceChoice)), "default": "cpu"},
        "data": _one("dataset"),
        "recommender": _one("recommender"),
        "users": _options(Users, cohorts=_list_of("cohort")),
        "explain": _options(Explain),
        "rules": _options(Rules),
        "llm": _options(LLMSettings),
        "candidates": _options(CandidateSettings),
        "methods": {"type": "object", "minProperties": 1, "additionalProperties": _table(method, [])},
        "evaluate": _options(Evaluation, metrics=_list_of(METRIC), retrain=_options(RetrainSettings)),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "cfxkit pipeline",
        **_table(sections, ["data", "recommender", "methods"]),
        "definitions": {kind: _component(kind, registry) for kind in KINDS},
    }


def _one(kinds: str) -> Schema:
    references = [{"$ref": f"#/definitions/{kind}"} for kind in kinds.split(" or ")]
    return references[0] if len(references) == 1 else {"anyOf": references}


def _list_of(kinds: str) -> Schema:
    return {"type": "array", "items": _one(kinds)}


def _table(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _component(kind: str, registry: Registry) -> Schema:
    forms: list[Schema] = [_FILE, {"type": "object", "properties": {"use": _FILE}, "required": ["use"]}]
    for known in registry.of_kind(kind):
        if unreadable_options(known.cls):
            continue
        name = {"const": known.name, "description": summary_of(known.cls)}
        table = _options(known.cls, use=name)
        if kind in NAMEABLE:
            table["properties"].setdefault("name", _NAME)
        if not table["required"]:
            forms.append(name)
        if (kind, known.name) != ("dataset", DEFAULT_SOURCE):
            table["required"].append("use")
        forms.append(table)
    return {"anyOf": forms}


def _options(cls: type, **given: Schema) -> Schema:
    fields = [(field, hint) for field, hint in option_fields(cls) if field.name not in given]
    required = [field.name for field, _ in fields if field.default is REQUIRED]
    return _table(given | {field.name: _option(field, hint) for field, hint in fields}, required)


def _option(field: "attrs.Attribute[Any]", hint: Any) -> Schema:
    types = [_type(member) for member in _types_in_toml(hint)]
    schema = types[0] if len(types) == 1 else {"anyOf": types or [{}]}
    # A field that `option` did not make has at most its validator.
    for check in field.metadata.get("checks", [field.validator]):
        if hasattr(check, "compare_op"):
            schema[_BOUNDS[check.compare_op]] = check.bound
    described = describe_option(field, hint)
    if described["doc"]:
        schema["description"] = described["doc"]
    if described["default"] not in (None, ""):
        schema["default"] = described["default"]
    return schema


def _types_in_toml(hint: Any) -> list[Any]:
    """TOML has no None and no DataFrame, and writes a path as a string."""
    members = [member for member in alternatives(hint) if member not in (type(None), Frame)]
    written = [str if member in (Path, Folder) else member for member in members]
    return list(dict.fromkeys(written))


def _type(hint: Any) -> Schema:
    try:
        schema = msgspec.json.schema(hint)
    except TypeError:  # a type that only Python can give
        return {}
    return {"type": "object"} if "$defs" in schema else schema


def describe_components(registry: Registry) -> list[dict[str, Any]]:
    return [
        {
            "kind": kind,
            "name": component.name,
            "package": component.package,
            "summary": summary_of(component.cls),
            "options": {
                field.name: describe_option(field, hint) for field, hint in option_fields(component.cls)
            },
        }
        for kind in KINDS
        for component in registry.of_kind(kind)
        if not unreadable_options(component.cls)  # a pipeline that names it is told why
    ]


def summary_of(cls: type) -> str:
    return inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]


def describe_option(field: "attrs.Attribute[Any]", hint: Any) -> dict[str, Any]:
    default: Any = field.default
    required = default is REQUIRED
    if hasattr(default, "factory"):
        default = None if default.takes_self else default.factory()
    return {
        "type": describe_type(hint),
        "required": required,
        "default": None if required else plain(default),
        "doc": field.metadata.get("doc", ""),
    }
