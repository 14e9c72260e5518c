"""Single components, outside a pipeline: as a run's manifest records them, or as a caller gives them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cfxkit.base.errors import InputError
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.options import alternatives, option_fields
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
    component: Component[Any] = reader.component(
        kind, _set_only(value) if isinstance(value, Mapping) else value, kind
    )
    reader.problems.raise_any(where)
    return component


def restore_recommender(saved: Any, registry: Registry) -> Component[Any]:
    """From an object, or from a manifest's table less its files, as the run's folder holds what they gave."""
    if isinstance(saved, Mapping):
        try:
            options = option_fields(registry.find("recommender", saved["use"]).cls)
        except LookupError as error:
            raise InputError(
                f"Pass the run's recommender again, as recommender= or plugins=: {error}"
            ) from None
        saved = {**saved, **{field.name: None for field, hint in options if Path in alternatives(hint)}}
    return make_component("recommender", saved, registry=registry, where="The run's settings")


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
