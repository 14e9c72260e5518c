"""Explanations for recommenders. Only these names, `cfxkit.embedding` and `cfxkit.testing` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from cfxkit.api import check, init, new_plugin, run, serve
from cfxkit.arrays import Floats, Indices, Mask, by_length, pad, spans, stable_order
from cfxkit.cache import cache_folder
from cfxkit.config.options import EmbedderName, Folder, Frame, MethodName, option
from cfxkit.context import Context
from cfxkit.data.dataset import Dataset, id_text
from cfxkit.data.histories import Histories
from cfxkit.data.packing import pack, unpack
from cfxkit.data.sampling import UnseenSampler
from cfxkit.data.source import DataSource, Log
from cfxkit.data.text import json_records, read_text
from cfxkit.errors import ClusterError, ColumnError, ComponentError, InputError, suggest
from cfxkit.evaluation.accuracy import SampledRanking
from cfxkit.fingerprints import fingerprint
from cfxkit.hooks import Components, hookimpl
from cfxkit.llm.asking import AsksLLM, template_option
from cfxkit.llm.client import LLM
from cfxkit.llm.records import Answer, Choice, Demand, Prompt
from cfxkit.progress import Advance
from cfxkit.protocols import (
    BiasMetric,
    Capability,
    Cohort,
    Costs,
    Generator,
    Gradient,
    HistoryFilter,
    Influence,
    Model,
    QualityMetric,
    Ranker,
    ReasonSelector,
    Recommender,
    Refit,
    Retrain,
    Retraining,
    Selector,
    WhatIf,
    per_user,
)
from cfxkit.ranking import score_items
from cfxkit.reasons.pool import ReasonPool
from cfxkit.reasons.records import Ranking, ReasonOutcome, Slate
from cfxkit.reasons.source import Given, ReasonSource
from cfxkit.records import Candidate, Drop, Filtering, Measured, Outcome, Proposal, Query, Verdict
from cfxkit.registry import require
from cfxkit.results import Comparison, Explanation, Measurement, Plan, ReasonExplanation, Run
from cfxkit.run_folder import open_run
from cfxkit.sentences import embedder_option
from cfxkit.verification.retraining import Retrainable, Weights
from cfxkit.verification.trials import Trial
from cfxkit.what_if.importance import ImportanceExplainer
from cfxkit.what_if.models import MODEL_FILE, HistoryModel, LinearModel
from cfxkit.what_if.probe import Probe

if TYPE_CHECKING:
    from cfxkit.comparing import RunComparison, compare
    from cfxkit.housekeeping import cache_contents, prune_cache
    from cfxkit.inspection import Inspector
    from cfxkit.own_models import from_function, from_torch
    from cfxkit.questions import Questions, Recommendations
    from cfxkit.reasons.editing import ReasonEditor
    from cfxkit.report.exporting import export

# No command needs these to start.
_LATE = {
    "compare": "comparing",
    "RunComparison": "comparing",
    "cache_contents": "housekeeping",
    "prune_cache": "housekeeping",
    "Inspector": "inspection",
    "export": "report.exporting",
    "from_function": "own_models",
    "from_torch": "own_models",
    "Questions": "questions",
    "Recommendations": "questions",
    "ReasonEditor": "reasons.editing",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'cfxkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cfxkit.{_LATE[name]}"), name)


__all__ = [
    "LLM",
    "MODEL_FILE",
    "Advance",
    "Answer",
    "AsksLLM",
    "BiasMetric",
    "Candidate",
    "Capability",
    "Choice",
    "ClusterError",
    "Cohort",
    "ColumnError",
    "Comparison",
    "ComponentError",
    "Components",
    "Context",
    "Costs",
    "DataSource",
    "Dataset",
    "Demand",
    "Drop",
    "EmbedderName",
    "Explanation",
    "Filtering",
    "Floats",
    "Folder",
    "Frame",
    "Generator",
    "Given",
    "Gradient",
    "Histories",
    "HistoryFilter",
    "HistoryModel",
    "ImportanceExplainer",
    "Indices",
    "Influence",
    "InputError",
    "Inspector",
    "LinearModel",
    "Log",
    "Mask",
    "Measured",
    "Measurement",
    "MethodName",
    "Model",
    "Outcome",
    "Plan",
    "Probe",
    "Prompt",
    "Proposal",
    "QualityMetric",
    "Query",
    "Questions",
    "Ranker",
    "Ranking",
    "ReasonEditor",
    "ReasonExplanation",
    "ReasonOutcome",
    "ReasonPool",
    "ReasonSelector",
    "ReasonSource",
    "Recommendations",
    "Recommender",
    "Refit",
    "Retrain",
    "Retrainable",
    "Retraining",
    "Run",
    "RunComparison",
    "SampledRanking",
    "Selector",
    "Slate",
    "Trial",
    "UnseenSampler",
    "Verdict",
    "Weights",
    "WhatIf",
    "by_length",
    "cache_contents",
    "cache_folder",
    "check",
    "compare",
    "embedder_option",
    "export",
    "fingerprint",
    "from_function",
    "from_torch",
    "hookimpl",
    "id_text",
    "init",
    "json_records",
    "new_plugin",
    "open_run",
    "option",
    "pack",
    "pad",
    "per_user",
    "prune_cache",
    "read_text",
    "require",
    "run",
    "score_items",
    "serve",
    "spans",
    "stable_order",
    "suggest",
    "template_option",
    "unpack",
]
