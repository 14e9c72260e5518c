"""The installed components, described from their own definitions."""

import inspect
from typing import Any

import attrs

from cfxkit.config.component import plain
from cfxkit.config.options import describe_type, option_fields, unreadable_options
from cfxkit.kinds import KINDS
from cfxkit.registry import Registry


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
    required = default is attrs.NOTHING
    if hasattr(default, "factory"):
        default = None if default.takes_self else default.factory()
    return {
        "type": describe_type(hint),
        "required": required,
        "default": None if required else plain(default),
        "doc": field.metadata.get("doc", ""),
    }
