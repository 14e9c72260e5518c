"""Runs side by side, on the users whom they share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from cfxkit.config.pipeline import EVERYONE, MODEL_PREFIX
from cfxkit.errors import InputError
from cfxkit.evaluation.pairing import compare_users
from cfxkit.evaluation.resampling import Resampler
from cfxkit.results import Comparison, Measurement, Run, is_accuracy
from cfxkit.run_folder import as_run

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


def compare(runs: Sequence[Run | str | os.PathLike[str]]) -> RunComparison:
    """Put two or more finished runs side by side, with paired tests against the first."""
    if not 2 <= len(runs) <= _MOST_RUNS:
        raise InputError(f"Give from 2 to {_MOST_RUNS} runs to compare.")
    opened = [as_run(run) for run in runs]
    labels, explained = _labels(opened), [{row.user for row in run.explanations} for run in opened]
    if not (shared := sorted(set.intersection(*explained))):
        raise InputError("These runs explain no user in common, so there is nothing to pair.")
    columns = [run.by_user.only(shared).columns for run in opened]
    resampler, metrics, comparisons = Resampler(0), [], []
    for label, run, own in zip(labels, opened, columns, strict=True):
        metrics += [
            Measurement(f"{label}/{row.method}", row.cohort, row.metric, row.value, row.low, row.high, row.n)
            for row in run.metrics
            if is_accuracy(row)
        ]
        for (method, metric), values in own.items():
            name, counted = f"{label}/{method}", values[~np.isnan(values), None]
            if len(counted):
                metrics.append(
                    Measurement(name, EVERYONE, metric, *resampler.interval(counted), len(counted))
                )
            if own is not columns[0] and (other := _counterpart(method, metric, opened[0], list(columns[0]))):
                names = name, f"{labels[0]}/{other}"
                comparisons.append(compare_users(metric, names, values, columns[0][other, metric], resampler))
    notes = ["Metrics that are no mean over users, such as pds and pjs, are only in each run's own report."]
    if len({run.manifest["data_hashes"]["prepared"] for run in opened}) > 1:
        notes.append(
            "The runs' data differ. Users are paired by their IDs, which must mean the same in each."
        )
    return RunComparison(
        labels, len(shared), _differences(opened), metrics, list(filter(None, comparisons)), notes
    )


def _labels(runs: Sequence[Run]) -> list[str]:
    names = [run.folder.resolve().name for run in runs]
    return [name if names.count(name) == 1 else f"{name}#{at}" for at, name in enumerate(names, 1)]


def _counterpart(method: str, metric: str, first: Run, keys: Sequence[tuple[str, str]]) -> str | None:
    if any(method == known for known, _ in keys):
        return method if (method, metric) in keys else None
    peers = [
        own
        for own, name in keys
        if name == metric and own.startswith(MODEL_PREFIX) == method.startswith(MODEL_PREFIX)
    ]
    baseline = first.manifest["config"]["evaluate"]["baseline"]
    return baseline if baseline in peers else next(iter(peers), None)


def _differences(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """Where components differ, or only some runs have one, their options are left out."""

    def walk(key: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
        tables = [own for own in values if isinstance(own, Mapping)]
        if len(tables) == len(values) and len({table.get("use") for table in tables}) == 1:
            for name in dict.fromkeys(name for table in tables for name in table):
                yield from walk(f"{key}.{name}".lstrip("."), [table.get(name) for table in tables])
        elif any(own != values[0] for own in values):
            yield key, [own.get("use", "given") if isinstance(own, Mapping) else own for own in values]

    return dict(walk("", [run.manifest["config"] for run in runs]))
