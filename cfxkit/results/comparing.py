"""Runs side by side, on the users whom they share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from cfxkit.base.errors import InputError
from cfxkit.components.records import EVERYONE, MODEL_PREFIX
from cfxkit.results.claims import ClaimKind, claim_kinds, comparable, items_explained, unlike_claims_note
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
    """Each method of a later run against its namesake in the first run, or else the first's baseline.

    On holding, only methods that make the same kind of claim are tested against each other.
    """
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

    kinds = [claim_kinds(run) for run in opened]
    comparisons = []
    for label, run_columns, run_kinds in zip(labels[1:], columns[1:], kinds[1:], strict=True):
        for (method, metric), values in run_columns.items():
            other = _counterpart(method, metric, run_kinds[method], opened[0], kinds[0])
            if other is None:
                continue
            names = f"{label}/{method}", f"{labels[0]}/{other}"
            test = compare_users(metric, names, values, columns[0][other, metric], resampler)
            if test:
                comparisons.append(test)

    meanings = {}
    for run in opened:
        meanings.update(run.manifest["meanings"])
    notes = _notes(opened, labels, kinds)
    return RunComparison(labels, len(shared), _differences(opened), metrics, comparisons, notes, meanings)


def _notes(runs: Sequence[Run], labels: Sequence[str], kinds: Sequence[Mapping[str, ClaimKind]]) -> list[str]:
    notes = ["Metrics that are no mean over users, such as pds and pjs, are only in each run's own report."]
    unlike = unlike_claims_note(
        (f"{label}/{method}", kind)
        for label, run_kinds in zip(labels, kinds, strict=True)
        for method, kind in run_kinds.items()
    )
    if unlike:
        notes.append(unlike)
    tops = [items_explained(run) for run in runs]
    if len(set(tops)) > 1:
        by_run = ", ".join(f"{top} in {label}" for label, top in zip(labels, tops, strict=True))
        notes.append(
            f"The runs differ in how many of each user's items they explain: top is {by_run}. A user's "
            "values are means over different items, which can cause a difference by itself. "
            "Give the runs the same top under [explain] to compare their methods."
        )
    if len({run.manifest["data_hashes"]["prepared"] for run in runs}) > 1:
        notes.append(
            "The runs' data differ. Users are paired by their IDs, which must mean the same in each."
        )
    return notes


def _labels(runs: Sequence[Run]) -> list[str]:
    names = [run.folder.resolve().name for run in runs]
    return [name if names.count(name) == 1 else f"{name}#{at}" for at, name in enumerate(names, 1)]


def _counterpart(
    method: str, metric: str, kind: ClaimKind, first: Run, first_kinds: Mapping[str, ClaimKind]
) -> str | None:
    keys = first.by_user.columns
    peers = [
        peer
        for peer, name in keys
        if name == metric
        and peer.startswith(MODEL_PREFIX) == method.startswith(MODEL_PREFIX)
        and comparable(metric, kind, first_kinds[peer])
    ]
    if any(method == known for known, _ in keys):
        return method if method in peers else None
    alike = [peer for peer in peers if first_kinds[peer] == kind]
    peers = alike or peers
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

    configs = [{"explain": {"top": items_explained(run)}} | run.manifest["config"] for run in runs]
    return dict(walk("", configs))
