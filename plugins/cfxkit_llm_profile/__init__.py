"""Filters that set aside a history's out-of-character items, by an LLM's profile or by embeddings alone."""

from cfxkit import Components, hookimpl
from cfxkit_llm_profile.embedding import EmbeddingFilter
from cfxkit_llm_profile.profile import ProfileFilter


@hookimpl
def cfxkit_history_filters() -> Components:
    return {"llm-profile": ProfileFilter, "embedding": EmbeddingFilter}
