"""From what a run found to its folder."""

import importlib.metadata
import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

from attrs import frozen

from cfxkit.base.hashing import content_hash
from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import Outcome, ReasonOutcome
from cfxkit.data.dataset import Dataset
from cfxkit.engine.keys import data_inputs
from cfxkit.engine.metrics.scoreboard import Scoreboard
from cfxkit.engine.stages import CachedStages
from cfxkit.models.model import Model
from cfxkit.pipeline.component import plain
from cfxkit.pipeline.schema import summary_of
from cfxkit.pipeline.spec import Pipeline
from cfxkit.results.folder import DATA, FORMAT, REPORT, RunFolder, write_tables
from cfxkit.results.manifest import Manifest, PoolEntry, StageEntry, UserProbe
from cfxkit.results.records import Explanation, Measurement, ReasonExplanation, Run, UserValues

_LIBRARIES = [
    "cfxkit",
    "torch",
    "recbole",
    "numpy",
    "pandas",
    "litellm",
    "transformers",
    "sentence-transformers",
]


@frozen(eq=False)
class Findings:
    model: Model
    cohorts: Mapping[int, str]
    sets: Mapping[str, Sequence[Outcome]]
    rankings: Mapping[str, Mapping[int, ReasonOutcome]]
    pools: Mapping[str, ReasonPool]
    accuracy: list[Measurement]
    board: Scoreboard
    probe: list[UserProbe]


def publish(
    findings: Findings, pipeline: Pipeline, context: Context, stages: CachedStages, folder: RunFolder
) -> Run:
    data = context.data
    board = findings.board
    with folder.draft() as draft:
        with stages.timed("report"):
            from cfxkit.report.page import render_report

            explanations = _explanations(findings, pipeline, data)
            manifest = _manifest(findings, pipeline, context, stages, len({row.user for row in explanations}))
            values = {
                key: {data.user_ids[user]: value for user, value in column.items()}
                for key, column in board.by_user.items()
            }
            by_user = UserValues.of([data.user_ids[user] for user in findings.cohorts], values)
            run = Run(
                folder.path,
                explanations,
                findings.accuracy + board.metrics,
                board.comparisons,
                manifest,
                by_user,
            )
            (draft / REPORT).write_text(render_report(run, data), encoding="utf-8")
            findings.model.save(draft)
        for pool in findings.pools.values():
            pool.save(draft / pool.file_name)
        (draft / DATA).write_bytes(data.to_bytes())
        manifest["stages"] = [
            StageEntry(name=stage.name, method=stage.method, seconds=stage.seconds, cached=stage.cached)
            for stage in stages.log
        ]
        manifest["key"] = folder.key
        manifest["probe"] = findings.probe
        write_tables(run, draft)
    return run


def _explanations(
    findings: Findings, pipeline: Pipeline, data: Dataset
) -> list[Explanation | ReasonExplanation]:
    cited = next(iter(findings.pools.values()), None)
    cohorts = findings.cohorts
    rows: list[Explanation | ReasonExplanation] = []
    for name in pipeline.methods:
        rows += [
            Explanation.of(outcome, name, cohorts[outcome.user], data, cited)
            for outcome in findings.sets.get(name, ())
        ]
        rows += [
            ReasonExplanation.of(outcome, name, cohorts[user], data)
            for user, outcome in findings.rankings.get(name, {}).items()
        ]
    return rows


def _manifest(
    findings: Findings, pipeline: Pipeline, context: Context, stages: CachedStages, users: int
) -> Manifest:
    data = context.data
    config = plain(pipeline)
    used = context.llms.usage()
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    plugins = {part.registration.package: part.registration.version for part in pipeline.components}
    hashes = {name: content_hash(value) for name, value in data_inputs(pipeline).items()}
    seconds: dict[str, dict[str, float]] = {name: defaultdict(float) for name in ("", *pipeline.methods)}
    for stage in stages.log:
        seconds[stage.method or ""][stage.name] += stage.first_seconds or stage.seconds
    pools = {name: {"file": pool.file_name, **pool.sizes()} for name, pool in findings.pools.items()}
    return {
        "format": FORMAT,
        "name": config.pop("name"),
        "config": config,
        "versions": {"python": platform.python_version(), **versions},
        "plugins": plugins,
        "data": {**data.sizes(), "explained_users": users},
        "data_hashes": {"prepared": data.fingerprint, **hashes},
        "llm_calls": sum(usage["calls"] for usage in used.values()),
        "llm": plain(used),
        "reasons": cast(dict[str, PoolEntry], pools),
        "meanings": {
            metric.label: summary_of(metric.registration.cls) for metric in pipeline.evaluate.metrics
        },
        "caveats": plain(findings.board.caveats),
        "notes": findings.board.notes,
        "dropped": dict(data.dropped),
        "seconds": plain(seconds),
        "stages": [],
        "files": [],
    }
