"""Runs side by side, on the users whom they share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from cfxkit.base.errors import InputError
from cfxkit.components.records import EVERYONE, MODEL_PREFIX
from cfxkit.results.folder import as_run
from cfxkit.results.records import Comparison, Measurement, Run, is_accuracy
from cfxkit.results.statistics import Resampler, compare_users

_MOST_RUNS = 50


@frozen
class RunComparison:
    """Methods are named `RUN/METHOD`."""

    runs: list[str]
    shared_users: int
    differences: dict[str, list[Any]]
    """By dotted key, each run's setting, where they are not all the same."""
    metrics: list[Measurement]
    """Plain means over the shared users, and each recommender's accuracy as its own run measured it."""
    comparisons: list[Comparison]
    """Each method of a later run against its namesake in the first run, or else the first's baseline."""
    notes: list[str]
    meanings: dict[str, str]
    """By metric, its plugin's description of it."""


def compare(runs: Sequence[Run | str | os.PathLike[str]]) -> RunComparison:
    """Put two or more finished runs side by side, with paired tests against the first."""
    if not 2 <= len(runs) <= _MOST_RUNS:
        raise InputError(f"Give from 2 to {_MOST_RUNS} runs to compare.")
    opened = [as_run(run) for run in runs]
    labels = _labels(opened)
    explained = [{row.user for row in run.explanations} for run in opened]
    shared = sorted(set.intersection(*explained))
    if not shared:
        raise InputError("These runs explain no user in common, so there is nothing to pair.")
    columns = [run.by_user.only(shared).columns for run in opened]
    resampler = Resampler(0)

    metrics = []
    for label, run, run_columns in zip(labels, opened, columns, strict=True):
        metrics += [evolve(row, method=f"{label}/{row.method}") for row in run.metrics if is_accuracy(row)]
        for (method, metric), values in run_columns.items():
            counted = values[np.isfinite(values), None]
            if len(counted):
                estimate = resampler.interval(counted)
                metrics.append(Measurement(f"{label}/{method}", EVERYONE, metric, *estimate, len(counted)))

    comparisons = []
    for label, run_columns in zip(labels[1:], columns[1:], strict=True):
        for (method, metric), values in run_columns.items():
            other = _counterpart(method, metric, opened[0], list(columns[0]))
            if other is None:
                continue
            names = f"{label}/{method}", f"{labels[0]}/{other}"
            test = compare_users(metric, names, values, columns[0][other, metric], resampler)
            if test:
                comparisons.append(test)

    notes = ["Metrics that are no mean over users, such as pds and pjs, are only in each run's own report."]
    if len({run.manifest["data_hashes"]["prepared"] for run in opened}) > 1:
        notes.append(
            "The runs' data differ. Users are paired by their IDs, which must mean the same in each."
        )
    meanings = {}
    for run in opened:
        meanings.update(run.manifest["meanings"])
    return RunComparison(labels, len(shared), _differences(opened), metrics, comparisons, notes, meanings)


def _labels(runs: Sequence[Run]) -> list[str]:
    names = [run.folder.resolve().name for run in runs]
    return [name if names.count(name) == 1 else f"{name}#{at}" for at, name in enumerate(names, 1)]


def _counterpart(method: str, metric: str, first: Run, keys: Sequence[tuple[str, str]]) -> str | None:
    if any(method == known for known, _ in keys):
        return method if (method, metric) in keys else None
    peers = [
        peer
        for peer, name in keys
        if name == metric and peer.startswith(MODEL_PREFIX) == method.startswith(MODEL_PREFIX)
    ]
    baseline = first.manifest["config"]["evaluate"]["baseline"]
    return baseline if baseline in peers else next(iter(peers), None)


def _differences(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """Where components differ, or only some runs have one, their options are left out."""

    def walk(key: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
        tables = [value for value in values if isinstance(value, Mapping)]
        if len(tables) == len(values) and len({table.get("use") for table in tables}) == 1:
            for name in dict.fromkeys(name for table in tables for name in table):
                yield from walk(f"{key}.{name}".lstrip("."), [table.get(name) for table in tables])
        elif any(value != values[0] for value in values):
            yield (
                key,
                [value.get("use", "given") if isinstance(value, Mapping) else value for value in values],
            )

    return dict(walk("", [run.manifest["config"] for run in runs]))
