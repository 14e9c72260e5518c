"""CausalX: reasons are chosen first, and the ranking follows from them."""

from cfxkit import Components, hookimpl
from cfxkit_causalx.file_source import FileSource
from cfxkit_causalx.judges import AgreementJudge, SupportJudge
from cfxkit_causalx.llm_ranker import LLMRanker
from cfxkit_causalx.llm_source import LLMSource
from cfxkit_causalx.selectors import CausalX, RandomReasons
from cfxkit_causalx.similarity import SimilarityRanker


@hookimpl
def cfxkit_reason_sources() -> Components:
    return {"llm": LLMSource, "file": FileSource}


@hookimpl
def cfxkit_explanation_selectors() -> Components:
    return {"causalx": CausalX, "random": RandomReasons}


@hookimpl
def cfxkit_rankers() -> Components:
    return {"llm": LLMRanker, "similarity": SimilarityRanker}


@hookimpl
def cfxkit_quality_metrics() -> Components:
    return {"llm_support": SupportJudge, "llm_agreement": AgreementJudge}
