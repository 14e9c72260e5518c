"""A JSON Schema of pipeline files, made from the definitions that validate them."""

from pathlib import Path
from typing import Any, get_args

import attrs
import msgspec

from cfxkit.catalogue import describe_option, summary_of
from cfxkit.config.options import Folder, Frame, alternatives, option_fields, unreadable_options
from cfxkit.config.pipeline import Evaluation, Users
from cfxkit.config.validation import DEFAULT_SOURCE
from cfxkit.devices import DeviceChoice
from cfxkit.kinds import KINDS, METRIC
from cfxkit.llm.settings import LLMSettings
from cfxkit.reasons.slates import CandidateSettings
from cfxkit.registry import Registry
from cfxkit.verification.trials import RetrainSettings

Schema = dict[str, Any]
_BOUNDS = {">=": "minimum", ">": "exclusiveMinimum", "<=": "maximum", "<": "exclusiveMaximum"}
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
        if not unreadable_options(known.cls):
            name = {"const": known.name, "description": summary_of(known.cls)}
            table = _options(known.cls, use=name)
            forms += [table] if table["required"] else [name, table]
            table["required"] += [] if (kind, known.name) == ("dataset", DEFAULT_SOURCE) else ["use"]
    return {"anyOf": forms}


def _options(cls: type, **given: Schema) -> Schema:
    fields = [(field, hint) for field, hint in option_fields(cls) if field.name not in given]
    required = [field.name for field, _ in fields if field.default is attrs.NOTHING]
    return _table(given | {field.name: _option(field, hint) for field, hint in fields}, required)


def _option(field: "attrs.Attribute[Any]", hint: Any) -> Schema:
    members = dict.fromkeys(
        str if own in (Path, Folder) else own for own in alternatives(hint) if own not in (type(None), Frame)
    )
    types, described = list(map(_type, members)), describe_option(field, hint)
    schema = types[0] if len(types) == 1 else {"anyOf": types or [{}]}
    checks = getattr(getattr(field.validator, "validator", None), "_validators", [field.validator])
    schema |= {_BOUNDS[check.compare_op]: check.bound for check in checks if hasattr(check, "compare_op")}
    return schema | {
        key: described[own]
        for key, own in (("description", "doc"), ("default", "default"))
        if described[own] not in (None, "")
    }


def _type(hint: Any) -> Schema:
    try:
        schema = msgspec.json.schema(hint)
    except TypeError:  # a type that only Python can give
        return {}
    return {"type": "object"} if "$defs" in schema else schema
