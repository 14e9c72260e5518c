"""From a document to a `Pipeline`, reporting every problem at once and importing nothing heavy."""

import graphlib
from collections.abc import Callable, Mapping, Set
from pathlib import Path
from typing import Any, TypeVar, get_args

import attrs

from cfxkit.base.devices import DeviceChoice
from cfxkit.base.errors import suggest
from cfxkit.components.bases import AsksLLM
from cfxkit.components.hooks import METRIC, base_of, implements, lacks, misspelling
from cfxkit.components.records import EVERYONE, MODEL_PREFIX
from cfxkit.llm.settings import LLMSettings
from cfxkit.models.model import Capability
from cfxkit.models.retraining import RetrainSettings
from cfxkit.pipeline.component import Component, choices_of_needs
from cfxkit.pipeline.options import Problems, build, join_key, option_fields, unreadable_options
from cfxkit.pipeline.registry import Registration, Registry
from cfxkit.pipeline.spec import (
    CandidateSettings,
    Evaluation,
    Explain,
    Method,
    Pipeline,
    ReasonMethod,
    Rules,
    Users,
    running_order,
)

_Section = TypeVar(
    "_Section", Users, Explain, Rules, Evaluation, RetrainSettings, LLMSettings, CandidateSettings
)

_CAPABILITIES = get_args(Capability)
_SECTIONS = [name for name in attrs.fields_dict(Pipeline) if name != "name"]
NAMEABLE = ("cohort", "bias-metric", "quality-metric")
_CHECKS = ("retrain", "refit")
DEFAULT_SOURCE = "table"
DEFAULT_SELECTOR = "smallest"
_DEFAULT_REASON_SELECTOR = "causalx"
_DEFAULT_RANKER = "similarity"
QUICK_GENERATORS: list[tuple[set[str], dict[str, Any]]] = [
    ({"what-if", "refit"}, {"use": "verified", "budget": 0}),
    ({"influence"}, {"use": "accent"}),
]
"""For a question that no method of the run answers: the first for which the model has any such capability."""
_DEFAULT_METRICS = ["pds", "epd", "pjs"]


def validate(document: Mapping[str, Any], path: Path | None, registry: Registry) -> Pipeline:
    """`path` is the document's file, if it has one."""
    reader = Reader(registry, (path.parent if path else Path()).resolve(), runs_files=True)
    pipeline = reader.pipeline(document, path.stem if path else "run")
    reader.problems.raise_any(str(path or "The pipeline"))
    return pipeline


class Reader:
    """A part that is wrong becomes None, so that reading goes on; `problems` then has the reason."""

    def __init__(self, registry: Registry, folder: Path, runs_files: bool = False) -> None:
        """Only the user's own pipeline `runs_files`: the Python files that it names."""
        self.runs_files = runs_files
        self.registry = registry
        self.folder = folder
        self.problems = Problems()
        self.llm = LLMSettings()
        self.on_offer = frozenset[str]()

    def pipeline(self, document: Mapping[str, Any], name: str) -> Pipeline:
        self.problems.check_keys(document, _SECTIONS, "")
        seed = document.get("seed", 0)
        if type(seed) is not int:
            self.problems.add("seed", f"expected integer, got {seed!r}.")
        device = document.get("device", "cpu")
        devices = get_args(DeviceChoice)
        if device not in devices:
            self.problems.add("device", f"unknown value {device!r:.80}. {suggest(str(device), devices)}")
        self.read_llm(self.table(document.get("llm", {}), "llm"))
        source = document.get("data")
        source = {"use": DEFAULT_SOURCE, **source} if isinstance(source, Mapping) else source
        data = self.component("dataset", source, "data")
        recommender = self.recommender(document.get("recommender"))
        users = self.users(self.table(document.get("users", {}), "users"))
        tables = self.table(document.get("methods", {}), "methods")
        methods = {method: self.method(method, table, recommender) for method, table in tables.items()}
        self.check_references(methods)
        evaluation = self.evaluation(
            self.table(document.get("evaluate", {}), "evaluate"), list(methods), recommender
        )
        candidates = self.section(
            CandidateSettings, self.table(document.get("candidates", {}), "candidates"), "candidates"
        )
        explain = self.section(Explain, self.table(document.get("explain", {}), "explain"), "explain")
        rules = self.section(Rules, self.table(document.get("rules", {}), "rules"), "rules")
        return Pipeline(
            seed,
            data,
            recommender,
            users,
            self.llm,
            candidates,
            methods,
            evaluation,
            name,
            device,
            explain,
            rules,
        )

    def read_llm(self, table: Mapping[str, Any]) -> None:
        self.llm = self.settled(lambda: self.section(LLMSettings, table, "llm"), "llm.model") or LLMSettings()

    def recommender(self, value: Any) -> Any:
        recommender = self.component("recommender", value, "recommender")
        self.on_offer = recommender.offers if recommender else frozenset()
        return recommender

    def table(self, value: Any, key: str) -> Mapping[str, Any]:
        if isinstance(value, Mapping):
            return value
        self.problems.add(key, f"expected a table, got {value!r:.80}.")
        return {}

    def component(self, kind: str, value: Any, key: str) -> Any:
        """From a name, a class, a table with either as `use`, or an object."""
        table = value if isinstance(value, Mapping) else {"use": value}
        use = table.get("use")
        registration = self.registration(kind, use, value, key)
        if not registration:
            return None
        options = {name: entry for name, entry in table.items() if name != "use"}
        alias = self.alias(registration, options, key)
        instance: Any = use
        if isinstance(use, str | type):
            if options and not attrs.has(registration.cls):
                self.problems.add(key, f"{registration.name} takes options only if it is an attrs class.")
                return None
            instance = build(registration.cls, options, key, self.folder, self.problems)
        elif options:
            self.problems.add(key, f"{registration.name} is an object, whose options are set already.")
        if instance is None or not self.names_capabilities(instance, key):
            return None
        llm = None
        if isinstance(instance, AsksLLM):
            llm = self.settled(lambda: instance.llm_settings(self.llm), key)
        return Component(registration, instance, llm, self.on_offer, alias)

    def alias(self, registration: Registration, options: dict[str, Any], key: str) -> str | None:
        """Takes out of `options` the `name` under which a metric or cohort can be listed more than once."""
        has_such_an_option = any(field.name == "name" for field, _ in option_fields(registration.cls))
        if registration.kind not in NAMEABLE or "name" not in options or has_such_an_option:
            return None
        alias = options.pop("name")
        if isinstance(alias, str) and alias.strip() and alias.isprintable() and alias != EVERYONE:
            return alias
        self.problems.add(join_key(key, "name"), f"{alias!r:.80} cannot be a name.")
        return None

    def registration(self, kind: str, use: Any, value: Any, key: str) -> Registration | None:
        if type(use).__module__ in ("builtins", "datetime") and not isinstance(use, str | type):
            names = suggest("", (component.name for component in self.registry.of_kind(kind)))
            wrong = "missing" if value is None else f"got {value!r:.80}"
            self.problems.add(
                key, f'{wrong}; expected the name of a {kind}, or a table with use = "name". {names}'
            )
            return None
        try:
            if isinstance(use, str):
                found = self.registry.find(kind, use, self.folder if self.runs_files else None)
            else:
                found = self.registry.of_class(kind, use if isinstance(use, type) else type(use))
        except LookupError as error:
            self.problems.add(key, str(error))
            return None
        fault = lacks(found.cls, found.kind) or unreadable_options(found.cls)
        fault = fault or misspelling(found.cls, base_of(found.cls, found.kind))
        if fault:
            self.problems.add(key, f"the {found.kind} {found.name!r} of {found.package} {fault}.")
            return None
        return found

    def names_capabilities(self, instance: Any, key: str) -> bool:
        """Whether all that it needs or offers are capabilities."""
        for role in ("needs", "offers"):
            listed = getattr(instance, role, ())
            if isinstance(listed, str):
                self.problems.add(key, f"its {role} must be a set, such as {{{listed!r}}}.")
                return False
        named = set[str](getattr(instance, "offers", ())).union(*choices_of_needs(instance))
        for unknown in sorted(named - set(_CAPABILITIES)):
            self.problems.add(
                key, f"it names the unknown capability {unknown!r}. {suggest(unknown, _CAPABILITIES)}"
            )
        return named <= set(_CAPABILITIES)

    def settled(self, settings: Callable[[], LLMSettings], key: str) -> LLMSettings | None:
        try:
            return settings().resolved(self.folder)
        except ValueError as error:
            self.problems.add(key, str(error))
            return None

    def components(self, kind: str, value: Any, key: str, distinct: bool) -> tuple[Component[Any], ...]:
        if not isinstance(value, list | tuple):
            self.problems.add(key, f"expected a list in square brackets, got {value!r:.80}.")
            return ()
        found = [self.component(kind, entry, f"{key}[{at}]") for at, entry in enumerate(value)]
        names = [component.label for component in found if component]
        if distinct and len(set(names)) < len(names):
            self.problems.add(
                key, f"{max(names, key=names.count)!r} is listed twice. Give one of them a name."
            )
        return tuple(filter(None, found))

    def section(self, cls: type[_Section], table: Mapping[str, Any], key: str, **listed: Any) -> _Section:
        """`listed` are the keys that hold components, already read."""
        rest = {name: value for name, value in table.items() if name not in listed}
        return attrs.evolve(build(cls, rest, key, self.folder, self.problems) or cls(), **listed)

    def users(self, table: Mapping[str, Any]) -> Users:
        cohorts = self.components("cohort", table.get("cohorts", []), "users.cohorts", distinct=True)
        for name in ("per_cohort", "others"):
            if table.get(name) and not table.get("cohorts"):
                self.problems.add(f"users.{name}", "needs users.cohorts.")
        for name in ("cohorts", "max_history"):
            if table.get(name) and "ids" in table:
                self.problems.add(f"users.{name}", "cannot be combined with users.ids.")
        return self.section(Users, table, "users", cohorts=cohorts)

    def method(self, name: str, value: Any, recommender: Component[Any] | None) -> Method | ReasonMethod:
        key = join_key("methods", name)
        if not name or not name.isprintable() or name.startswith(MODEL_PREFIX):
            self.problems.add("methods", f"{name!r} cannot be a method's name.")
        table = self.table(value, key)
        self.problems.check_keys(table, [*attrs.fields_dict(Method), *attrs.fields_dict(ReasonMethod)], key)
        method = (self.reason_method if {"reasons", "ranker"} & table.keys() else self.set_method)(table, key)
        for component in filter(None, method.components):
            self.check_capabilities(key, component.name, component.needs, recommender)
        return method

    def set_method(self, table: Mapping[str, Any], key: str) -> Method:
        return Method(
            self.components("history-filter", table.get("filters", []), f"{key}.filters", distinct=False),
            self.component("counterfactual-generator", table.get("generator"), f"{key}.generator"),
            self.selector(table.get("selector", DEFAULT_SELECTOR), key, "select", "sets"),
        )

    def reason_method(self, table: Mapping[str, Any], key: str) -> ReasonMethod:
        for name in sorted({"filters", "generator"} & table.keys()):
            self.problems.add(
                f"{key}.{name}", "cannot be combined with reasons or a ranker. Use two methods."
            )
        ranker = self.component("ranker", table.get("ranker", _DEFAULT_RANKER), f"{key}.ranker")
        if "reasons" not in table:
            if "selector" in table or (ranker and ranker.member("needs_reasons")):
                self.problems.add(
                    f"{key}.reasons",
                    'missing. Name a source, such as "llm" or { use = "file", path = "..." }.',
                )
            return ReasonMethod(None, None, ranker)
        return ReasonMethod(
            self.component("reason-source", table["reasons"], f"{key}.reasons"),
            self.selector(table.get("selector", _DEFAULT_REASON_SELECTOR), key, "choose", "reasons"),
            ranker,
        )

    def selector(self, value: Any, key: str, protocol: str, what: str) -> Any:
        selector = self.component("explanation-selector", value, f"{key}.selector")
        if selector and not selector.implements(protocol):
            fitting = [
                other.name
                for other in self.registry.of_kind("explanation-selector")
                if implements(other.cls, object, protocol)
            ]
            self.problems.add(
                f"{key}.selector", f"{selector.name!r} does not choose {what}. {suggest('', fitting)}"
            )
        return selector

    def check_capabilities(
        self, key: str, who: str, needs: frozenset[str], recommender: Component[Any] | None
    ) -> None:
        if recommender is None or not (lacking := needs - self.on_offer):
            return
        recommenders = [
            other.name
            for other in self.registry.of_kind("recommender")
            if isinstance(offers := getattr(other.cls, "offers", None), Set) and needs <= offers
        ]
        generators = [
            other.name
            for other in self.registry.of_kind("counterfactual-generator")
            if any(choice <= self.on_offer for choice in choices_of_needs(other.cls))
        ]
        self.problems.add(
            key,
            f"{who!r} needs {' and '.join(sorted(lacking))}, which {recommender.name!r} does not offer. "
            f"Recommenders that do: {', '.join(recommenders) or 'none'}. "
            f"Generators that fit {recommender.name!r}: {', '.join(generators) or 'none'}.",
        )

    def check_references(self, every: dict[str, Method | ReasonMethod]) -> None:
        methods = {name: method for name, method in every.items() if isinstance(method, Method)}
        if not every:
            self.problems.add("methods", 'missing. Add one, such as [methods.a] with generator = "verified".')
        for name, method in every.items():
            for component in filter(None, method.components):
                for option, other in component.method_references.items():
                    if other not in methods:
                        self.problems.add(
                            f"methods.{name}",
                            f"{option} names the unknown method {other!r}. {suggest(other, methods)}",
                        )
        try:
            running_order({name: method for name, method in methods.items() if all(method.components)})
        except graphlib.CycleError as cycle:
            self.problems.add("methods", f"these wait for each other: {' -> '.join(cycle.args[1])}.")

    def evaluation(
        self, table: Mapping[str, Any], methods: list[str], recommender: Component[Any] | None
    ) -> Evaluation:
        metrics = self.components(METRIC, table.get("metrics", _DEFAULT_METRICS), "evaluate.metrics", True)
        for metric in metrics:
            self.check_capabilities("evaluate.metrics", metric.name, metric.needs, recommender)
        baseline = table.get("baseline", methods[0] if methods else None)
        if isinstance(baseline, str) and baseline not in methods:
            self.problems.add(
                "evaluate.baseline", f"unknown method {baseline!r}. {suggest(baseline, methods)}"
            )
        checks = [check for check in _CHECKS if recommender is None or check in self.on_offer] + ["none"]
        verify = table.get("verify", checks[0])
        if "what-if" in self.on_offer and verify in (*_CHECKS, "none"):
            verify = "exact"
        elif verify in (*_CHECKS, "exact") and verify not in checks and "what-if" not in self.on_offer:
            self.problems.add(
                "evaluate.verify", f"the recommender does not offer {verify}. {suggest('', checks)}"
            )
        key = "evaluate.retrain"
        retrain = self.section(RetrainSettings, self.table(table.get("retrain", {}), key), key)
        settled = {**table, "baseline": baseline, "verify": verify}
        return self.section(Evaluation, settled, "evaluate", metrics=metrics, retrain=retrain)
