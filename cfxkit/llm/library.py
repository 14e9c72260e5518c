"""litellm, imported so that it touches neither the network nor stray files."""

import functools
import os
from types import ModuleType


@functools.cache
def litellm() -> ModuleType:
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or it downloads a price list
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")  # likewise a list of headers
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")  # or it loads any .env file
    import litellm as library

    library.suppress_debug_info = True  # or failures print to standard output
    return library


@functools.cache
def provider_of(model: str) -> str:
    """The provider that litellm infers from a model's name; empty if it knows none."""
    try:
        return str(litellm().get_llm_provider(model)[1])
    except litellm().BadRequestError:
        return ""
