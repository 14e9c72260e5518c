"""Explanations for recommenders. These names, and `cfxkit.embedding`, are all that is public."""

from cfxkit.api import check, run
from cfxkit.arrays import Floats, Indices, Mask, by_length, pad, spans
from cfxkit.config.options import EmbedderName, Frame, MethodName, option
from cfxkit.context import Context
from cfxkit.data.dataset import Dataset
from cfxkit.data.histories import Histories
from cfxkit.data.sampling import UnseenSampler
from cfxkit.data.source import DataSource, Log
from cfxkit.data.text import read_text
from cfxkit.errors import ComponentError, InputError, suggest
from cfxkit.evaluation.accuracy import SampledRanking
from cfxkit.hooks import Components, hookimpl
from cfxkit.llm.asking import AsksLLM, template_option
from cfxkit.llm.client import LLM
from cfxkit.llm.records import Answer, Demand, Prompt
from cfxkit.progress import Advance
from cfxkit.protocols import (
    BiasMetric,
    Capability,
    Cohort,
    Costs,
    Generator,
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
    per_user,
)
from cfxkit.reasons.editing import ReasonEditor
from cfxkit.reasons.pool import ReasonPool
from cfxkit.reasons.records import Ranking, ReasonOutcome, Slate
from cfxkit.reasons.source import Given, ReasonSource
from cfxkit.records import Candidate, Drop, Filtering, Measured, Outcome, Proposal, Query, Verdict
from cfxkit.results import Comparison, Explanation, Measurement, Plan, ReasonExplanation, Run
from cfxkit.run_folder import open_run
from cfxkit.sentences import embedder_option
from cfxkit.verification.trials import Trial

__all__ = [
    "LLM",
    "Advance",
    "Answer",
    "AsksLLM",
    "BiasMetric",
    "Candidate",
    "Capability",
    "Cohort",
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
    "Frame",
    "Generator",
    "Given",
    "Histories",
    "HistoryFilter",
    "Indices",
    "Influence",
    "InputError",
    "Log",
    "Mask",
    "Measured",
    "Measurement",
    "MethodName",
    "Model",
    "Outcome",
    "Plan",
    "Prompt",
    "Proposal",
    "QualityMetric",
    "Query",
    "Ranker",
    "Ranking",
    "ReasonEditor",
    "ReasonExplanation",
    "ReasonOutcome",
    "ReasonPool",
    "ReasonSelector",
    "ReasonSource",
    "Recommender",
    "Refit",
    "Retrain",
    "Retraining",
    "Run",
    "SampledRanking",
    "Selector",
    "Slate",
    "Trial",
    "UnseenSampler",
    "Verdict",
    "by_length",
    "check",
    "embedder_option",
    "hookimpl",
    "open_run",
    "option",
    "pad",
    "per_user",
    "read_text",
    "run",
    "spans",
    "suggest",
    "template_option",
]
