"""Components made again from a run's manifest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from cfxkit.config.component import Component
from cfxkit.config.options import alternatives, option_fields
from cfxkit.config.validation import Reader
from cfxkit.errors import InputError
from cfxkit.registry import Registry


def restore(
    kind: str, saved: Mapping[str, Any], llm: Mapping[str, Any], registry: Registry
) -> Component[Any]:
    """One component from its table in a manifest."""
    reader = Reader(registry, Path().resolve())
    reader.read_llm(_set_only(llm))
    component: Component[Any] = reader.component(kind, _set_only(saved), kind)
    reader.problems.raise_any("The run's settings")
    return component


def restore_recommender(saved: Any, registry: Registry) -> Component[Any]:
    """From an object, or from a manifest's table less its files, as the run's folder holds what they gave."""
    reader = Reader(registry, Path().resolve())
    if isinstance(saved, Mapping):
        try:
            options = option_fields(registry.find("recommender", saved["use"]).cls)
        except LookupError as error:
            raise InputError(
                f"Pass the run's recommender again, as recommender= or plugins=: {error}"
            ) from None
        files = [field.name for field, hint in options if Path in alternatives(hint)]
        saved = _set_only({**saved, **dict.fromkeys(files)})
    recommender: Component[Any] = reader.recommender(saved)
    reader.problems.raise_any("The run's settings")
    return recommender


def restore_generator(
    table: Mapping[str, Any], recommender: Component[Any], registry: Registry
) -> Component[Any]:
    reader = Reader(registry, Path().resolve())
    reader.on_offer = frozenset(recommender.instance.offers)
    if generator := reader.component("counterfactual-generator", table, "generator"):
        reader.check_capabilities("generator", generator.name, generator.needs, recommender)
    reader.problems.raise_any("The question")
    return cast(Component[Any], generator)


def _set_only(table: Mapping[str, Any]) -> dict[str, Any]:
    """A manifest has None for options that were not set."""
    return {name: value for name, value in table.items() if value is not None}
