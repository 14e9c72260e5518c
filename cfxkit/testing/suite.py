"""Which checks apply to a component, and how they are run."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import pytest

from cfxkit.data.dataset import Dataset
from cfxkit.testing import checks, model_checks
from cfxkit.testing.rig import Subject


def _gives_sets(subject: Subject) -> bool:
    return hasattr(subject.instance, "generate") or hasattr(subject.instance, "select")


def _must_answer(subject: Subject) -> bool:
    return subject.kind != "history-filter"


def _takes_batches(subject: Subject) -> bool:
    if getattr(subject.instance, "whole_run", False) is True:
        return False
    return subject.kind not in ("dataset", "recommender", "cohort", "reason-source")


def _has_a_reference(subject: Subject) -> bool:
    return subject.offers("influence", "what-if") or subject.offers("influence", "refit")


CHECKS: dict[Callable[[Subject], None], tuple[str, Callable[[Subject], bool]]] = {
    checks.answers_are_valid: ("All", lambda subject: True),
    checks.does_something: ("All but filters, which may have nothing to set aside", _must_answer),
    checks.is_deterministic: ("All", lambda subject: True),
    checks.can_go_to_a_worker: ("All", lambda subject: True),
    checks.leaves_inputs_unchanged: ("All but datasets", lambda subject: subject.kind != "dataset"),
    checks.is_batch_independent: ("Those that take batches of users", _takes_batches),
    checks.removes_only_removable_items: ("Generators and selectors of sets", _gives_sets),
    checks.exact_claims_are_true: ("Generators and selectors of sets", _gives_sets),
    model_checks.scores_are_batch_independent: ("Recommenders", Subject.offers),
    model_checks.saved_model_scores_alike: ("Recommenders", Subject.offers),
    model_checks.what_if_agrees_with_scoring: ("what-if", lambda subject: subject.offers("what-if")),
    model_checks.gradient_agrees_with_scoring: ("gradient", lambda subject: subject.offers("gradient")),
    model_checks.influence_agrees_with_refit: ("influence, with what-if or refit", _has_a_reference),
    model_checks.refit_changes_only_its_users: ("refit", lambda subject: subject.offers("refit")),
    model_checks.retrainings_are_independent: ("retrain", lambda subject: subject.offers("retrain")),
}
"""For each check, whom it is for: in words, and as a test."""


def checks_for(
    component: object, *, data: Dataset | None = None, llm: Mapping[str, Any] | None = None
) -> dict[str, Callable[[], None]]:
    """By name, the checks that fit a component's kind and capabilities. Each raises if it fails.

    Args:
        component: an instance with its options set, or a class that needs none.
        data: what to test it on. Default: `small_data()`.
        llm: the `[llm]` table, for a component that asks one. Default: the small local model.
    """
    try:
        instance = component() if isinstance(component, type) else component
    except TypeError as error:
        raise TypeError(f"{error}. For a class with required options, pass an instance.") from None
    subject = Subject(instance, data, llm)
    return {check.__name__: partial(check, subject) for check, (_, fits) in CHECKS.items() if fits(subject)}


def check_component(component: object, **options: Any) -> None:
    """Run all of `checks_for`, and raise an AssertionError that names each one that fails."""
    failures = {}
    for name, check in checks_for(component, **options).items():
        try:
            check()
        except Exception as error:
            failures[name] = error
    if failures:
        lines = [f"{component!r:.200} fails:", *(f"{name}: {error}" for name, error in failures.items())]
        raise AssertionError("\n  ".join(lines)) from next(iter(failures.values()))


def parametrize_with_checks(components: Iterable[object], **options: Any) -> pytest.MarkDecorator:
    """Marks `def test_conformance(check): check()`, so that pytest runs each check as a test of its own."""
    cases = [
        pytest.param(check, id=f"{getattr(component, '__name__', type(component).__name__)}-{name}")
        for component in components
        for name, check in checks_for(component, **options).items()
    ]
    return pytest.mark.parametrize("check", cases)
