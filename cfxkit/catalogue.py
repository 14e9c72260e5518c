"""The installed components, described from their own definitions."""

import inspect
from typing import Any

import attrs

from cfxkit.config.component import plain
from cfxkit.config.options import describe_type, option_fields
from cfxkit.hooks import KINDS
from cfxkit.registry import Registry


def describe_components(registry: Registry) -> list[dict[str, Any]]:
    return [
        {
            "kind": kind,
            "name": component.name,
            "package": component.package,
            "summary": inspect.cleandoc(component.cls.__doc__ or "").partition("\n")[0],
            "options": {
                field.name: _describe_option(field, hint) for field, hint in option_fields(component.cls)
            },
        }
        for kind in KINDS
        for component in registry.of_kind(kind)
    ]


def _describe_option(field: "attrs.Attribute[Any]", hint: Any) -> dict[str, Any]:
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
