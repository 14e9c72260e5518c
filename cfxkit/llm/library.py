"""litellm with the `local/` provider, imported so that it touches neither the network nor stray files."""

import functools
import os
from types import ModuleType

from cfxkit.llm.settings import LOCAL


@functools.cache
def litellm() -> ModuleType:
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or it downloads a price list
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")  # likewise a list of headers
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")  # or it loads any .env file
    import litellm as library

    from cfxkit.llm.local.provider import LocalProvider

    library.suppress_debug_info = True  # or failures print to standard output
    library.custom_provider_map.append({"provider": LOCAL, "custom_handler": LocalProvider()})
    library.utils.custom_llm_setup()  # type: ignore[no-untyped-call]
    return library
