"""Conformance checks, small fixtures and hypothesis strategies for plugins. It needs the extra `all`."""

from cfxkit.testing import strategies
from cfxkit.testing.samples import small_context, small_data, small_items, small_log, small_queries
from cfxkit.testing.suite import check_component, checks_for, parametrize_with_checks

__all__ = [
    "check_component",
    "checks_for",
    "parametrize_with_checks",
    "small_context",
    "small_data",
    "small_items",
    "small_log",
    "small_queries",
    "strategies",
]
