"""Explanations for recommenders. Only these names, `cfxkit.embedding` and `cfxkit.testing` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from cfxkit.api.functions import check, init, new_plugin, run, serve
from cfxkit.base.arrays import Floats, Indices, Mask, by_length, pad, spans, stable_order
from cfxkit.base.cache import cache_folder
from cfxkit.base.errors import ClusterError, ColumnError, ComponentError, InputError, suggest
from cfxkit.base.hashing import fingerprint
from cfxkit.base.options import REQUIRED, EmbedderName, Folder, Frame, MethodName, option
from cfxkit.base.packing import pack, unpack
from cfxkit.base.progress import Advance
from cfxkit.components.bases import AsksLLM, ImportanceExplainer, ReasonSource, template_option
from cfxkit.components.context import Context
from cfxkit.components.hooks import Components, hookimpl
from cfxkit.components.kinds import (
    BiasMetric,
    Cohort,
    Costs,
    Generator,
    HistoryFilter,
    Needs,
    QualityMetric,
    Ranker,
    ReasonSelector,
    Recommender,
    Selector,
    per_user,
)
from cfxkit.components.pool import ReasonPool
from cfxkit.components.probe import Probe
from cfxkit.components.records import (
    Candidate,
    Drop,
    Filtering,
    Given,
    Measured,
    Outcome,
    Proposal,
    Query,
    Ranking,
    ReasonOutcome,
    Slate,
    Verdict,
)
from cfxkit.data.dataset import Dataset, id_text
from cfxkit.data.eligibility import Eligibility
from cfxkit.data.histories import Histories
from cfxkit.data.sampling import SampledRanking, UnseenSampler
from cfxkit.data.source import DataSource, Log
from cfxkit.data.text import json_records, read_text
from cfxkit.llm.client import LLM
from cfxkit.llm.embedder import embedder_option
from cfxkit.llm.records import Answer, Choice, Demand, Prompt
from cfxkit.models.edits import Edit
from cfxkit.models.history import MODEL_FILE, HistoryModel, LinearModel
from cfxkit.models.model import Capability, Model
from cfxkit.models.retraining import Retrainable, Retraining, Weights
from cfxkit.models.trials import Trial
from cfxkit.pipeline.registry import require
from cfxkit.results.folder import open_run
from cfxkit.results.records import Comparison, Explanation, Measurement, Plan, ReasonExplanation, Run

if TYPE_CHECKING:
    from cfxkit.api.answers import Recommendations
    from cfxkit.api.own_models import from_function, from_torch
    from cfxkit.api.questions import Questions
    from cfxkit.api.views import Inspector, ReasonEditor
    from cfxkit.base.pruning import cache_contents, prune_cache
    from cfxkit.report.exporting import export
    from cfxkit.results.comparing import RunComparison, compare

# No command needs these to start.
_LATE = {
    "compare": "results.comparing",
    "RunComparison": "results.comparing",
    "cache_contents": "base.pruning",
    "prune_cache": "base.pruning",
    "Inspector": "api.views",
    "export": "report.exporting",
    "from_function": "api.own_models",
    "from_torch": "api.own_models",
    "Questions": "api.questions",
    "Recommendations": "api.answers",
    "ReasonEditor": "api.views",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'cfxkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cfxkit.{_LATE[name]}"), name)


__all__ = [
    "LLM",
    "MODEL_FILE",
    "REQUIRED",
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
    "Edit",
    "Eligibility",
    "EmbedderName",
    "Explanation",
    "Filtering",
    "Floats",
    "Folder",
    "Frame",
    "Generator",
    "Given",
    "Histories",
    "HistoryFilter",
    "HistoryModel",
    "ImportanceExplainer",
    "Indices",
    "InputError",
    "Inspector",
    "LinearModel",
    "Log",
    "Mask",
    "Measured",
    "Measurement",
    "MethodName",
    "Model",
    "Needs",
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
    "serve",
    "spans",
    "stable_order",
    "suggest",
    "template_option",
    "unpack",
]
