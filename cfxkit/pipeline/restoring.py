"""Single components, outside a pipeline: as a run's manifest records them, or as a caller gives them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from attrs import frozen

from cfxkit.base.errors import InputError
from cfxkit.base.options import REQUIRED
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.options import RecordedPath, alternatives, option_fields, takes_path
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.spec import Method
from cfxkit.pipeline.validation import Reader

_ACCESS = ("api_base", "api_key_env")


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


@frozen(eq=False)
class Restorer:
    """Rebuilds a finished run's methods, for questions. Its folder may be someone else's."""

    config: Mapping[str, Any]
    registry: Registry
    given_llm: Mapping[str, Any] | None

    def ranker(self, method: str) -> Component[Any]:
        table = self.config["methods"][method]["ranker"]
        llm = self._llm_for([table])
        return make_component("ranker", _with_shared_llm(table), llm, (), self.registry, "The run's settings")

    def method(self, name: str, recommender: Component[Any]) -> Method:
        """Without retraining, which takes as long for one user as for a whole run."""
        saved = self.config["methods"][name]
        reader = Reader(self.registry, Path().resolve())
        reader.read_llm(_set_only(self._llm_for([*saved["filters"], saved["generator"], saved["selector"]])))
        reader.on_offer = recommender.offers - {"retrain"}
        table = {
            "filters": [_with_shared_llm(history_filter) for history_filter in saved["filters"]],
            "generator": _with_shared_llm(saved["generator"]),
            "selector": _with_shared_llm(saved["selector"]),
        }
        method = reader.method(name, table, recommender)
        reader.problems.raise_any("The run's settings")
        return cast(Method, method)

    def generator(self, table: Mapping[str, Any], recommender: Component[Any]) -> Method:
        """A method of just this generator. It is the caller's and not the run's, so it may name a file."""
        reader = Reader(self.registry, Path().resolve(), runs_files=True)
        reader.on_offer = recommender.offers
        method = reader.method("question", {"generator": table}, recommender)
        reader.problems.raise_any("The question")
        return cast(Method, method)

    def _llm_for(self, tables: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
        """`[llm]`, in which an address or a key's variable comes only from the caller."""
        asking = [table for table in tables if "api_base" in table]
        if not asking:
            return {}
        saved = self.config["llm"]
        if self.given_llm is None and any(table[name] for table in (*asking, saved) for name in _ACCESS):
            raise InputError(
                'The run named its LLM\'s address or key. Give them again, as llm={"api_base": ...}.'
            )
        model = asking[0]["model"] or saved["model"]
        return {**saved, **dict.fromkeys(_ACCESS), "model": model, **(self.given_llm or {})}


def _with_shared_llm(table: Mapping[str, Any]) -> dict[str, Any]:
    unset = ("model", *_ACCESS) if "api_base" in table else ()
    return {name: value for name, value in _set_only(table).items() if name not in unset}


def _set_only(table: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in table.items() if value is not None}
