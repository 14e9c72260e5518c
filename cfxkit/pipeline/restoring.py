"""Single components, outside a pipeline: as a run's manifest records them, or as a caller gives them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cfxkit.base.errors import InputError
from cfxkit.base.options import REQUIRED
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.options import RecordedPath, alternatives, option_fields, takes_path
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.validation import Reader


def make_component(
    kind: str,
    value: Any,
    llm: Mapping[str, Any] | None = None,
    on_offer: Iterable[str] = (),
    registry: Registry | None = None,
    where: str = "The component",
) -> Component[Any]:
    """From anything that a pipeline takes, but no file is run. None counts as not set, as in a manifest."""
    reader = Reader(registry or Registry(), Path().resolve())
    reader.read_llm(_set_only(llm or {}))
    reader.on_offer = frozenset(on_offer)
    if isinstance(value, Mapping):
        value = _set_only(value)
    component: Component[Any] = reader.component(kind, value, kind)
    reader.problems.raise_any(where)
    return component


def restore_recommender(saved: Any, registry: Registry) -> Component[Any]:
    """From an object, or from a manifest's table."""
    if isinstance(saved, Mapping):
        try:
            cls = registry.find("recommender", saved["use"]).cls
        except LookupError as error:
            raise InputError(
                f"Pass the run's recommender again, as recommender= or plugins=: {error}"
            ) from None
        saved = _without_need_of_files(saved, cls)
    return make_component("recommender", saved, registry=registry, where="The run's settings")


def _without_need_of_files(saved: Mapping[str, Any], cls: type) -> dict[str, Any]:
    """The run's folder holds what the recommender's files gave, so the run opens without them.

    An optional file is left unset. Any other path is passed on as recorded, whether or not it exists.
    """
    table = dict(saved)
    for field, hint in option_fields(cls):
        value = table.get(field.name)
        if Path in alternatives(hint) and field.default is not REQUIRED:
            table[field.name] = None
        elif takes_path(hint) and isinstance(value, str):
            table[field.name] = RecordedPath(value)
    return table


def restore_generator(
    table: Mapping[str, Any], recommender: Component[Any], registry: Registry
) -> Component[Any]:
    reader = Reader(registry, Path().resolve(), runs_files=True)  # it is the caller's, not the run's
    reader.on_offer = frozenset(recommender.instance.offers)
    generator: Component[Any] = reader.component("counterfactual-generator", table, "generator")
    if generator:
        reader.check_capabilities("generator", generator.name, generator.needs, recommender)
    reader.problems.raise_any("The question")
    return generator


def _set_only(table: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in table.items() if value is not None}
