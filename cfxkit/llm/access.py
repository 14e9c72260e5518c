"""Which key may go to which address.

A provider's usual key goes only to its usual address, and any other address gets only the key that
`api_key_env` names. litellm fills in both from many environment variables, which differ by provider, so
each request is also checked just before it is sent.
"""

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from cfxkit.llm.library import litellm
from cfxkit.llm.redaction import secrets
from cfxkit.llm.settings import LLAMA_SERVER_ADDRESS, VLLM_ADDRESS, LLMSettings

_NO_KEY = "none"
"""Given no key at all, litellm would take one from the environment."""
_OPENAI_ADDRESS = "https://api.openai.com"
# The usual addresses that people also write out. Any other that is written out needs `api_key_env`.
_USUAL_ADDRESSES = {
    "openai": _OPENAI_ADDRESS,
    "anthropic": "https://api.anthropic.com",
    "ollama": "https://ollama.com",
    "hosted_vllm": VLLM_ADDRESS,
    "llamafile": LLAMA_SERVER_ADDRESS,
}
_ADDRESS_VARIABLE = re.compile("BASE|URL|HOST|ENDPOINT")
# These may name another provider's usual address, as many providers speak one of the two protocols.
_PROTOCOL_VARIABLE = re.compile("(OPENAI|ANTHROPIC)_(BASE_URL|API_BASE)")
_CREDENTIAL_HEADER = re.compile(
    "authorization$|api.?key|subscription.key|(security|auth).token", re.IGNORECASE
)
# These first trade the key for a token, at an address that the variable changes.
_TOKEN_ADDRESS_VARIABLES = {
    "watsonx": "WATSONX_IAM_URL",
    "watsonx_text": "WATSONX_IAM_URL",
    "gigachat": "GIGACHAT_AUTH_URL",
}
_NAME_BOTH = "Set llm.api_base to the address that you want, and name its key's variable in llm.api_key_env."


class Access:
    def __init__(self, settings: LLMSettings) -> None:
        self._settings = settings
        self.named_key = os.environ[settings.api_key_env].strip() if settings.api_key_env else None

    @property
    def is_usual_address(self) -> bool:
        address = self._settings.address
        usual = _USUAL_ADDRESSES.get(self._settings.family, "")
        return address is None or _origin(address) == _origin(usual)

    @property
    def key(self) -> str | None:
        """None leaves it to litellm to take the provider's usual key."""
        if self.named_key:
            return self.named_key
        if not self.is_usual_address:
            return _NO_KEY
        if self._settings.provider == "text-completion-inception":  # it would take OpenAI's, unseen
            return os.environ.get("INCEPTION_API_KEY") or _NO_KEY
        return None

    def objection_to_environment(self) -> str | None:
        """Why no request may be prepared. These variables take effect where `objection` cannot see it."""
        variable = _TOKEN_ADDRESS_VARIABLES.get(self._settings.provider)
        if variable and os.environ.get(variable) and not self.named_key:
            return f"{variable} would get the provider's usual key. Name a key's variable in llm.api_key_env."
        header_names = [
            line.partition(":")[0] for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").splitlines()
        ]
        holds_key = any(_CREDENTIAL_HEADER.search(name.strip()) for name in header_names)
        uses_openai_s_client = self._settings.family in (
            "openai",
            "azure",
            *litellm().openai_compatible_providers,
        )
        is_openai = self._settings.family == "openai" and self.is_usual_address
        if holds_key and uses_openai_s_client and not is_openai:
            return "it would get the key in OPENAI_CUSTOM_HEADERS. Unset that, and use llm.api_key_env."
        return None

    def objection(self, url: str, headers: Mapping[str, object], key: object) -> str | None:
        """Why the request that litellm has prepared must not be sent."""
        if objection := self._objection_to_address(url):
            return objection
        sent = f"{url} {dict(headers)} {key}"
        holders = [name for name, secret in secrets().items() if secret in sent and secret != self.named_key]
        if self.is_usual_address:
            return self._objection_to_borrowed_key(holders)
        credentials = [str(value) for name, value in headers.items() if _CREDENTIAL_HEADER.search(name)]
        if self.named_key and self._settings.provider in _TOKEN_ADDRESS_VARIABLES:
            credentials = []
        if holders or not all(str(self.key) in credential for credential in credentials):
            return (
                "litellm would send the provider's usual credentials to another address than its usual one. "
                "Name the variable that holds this server's own key in llm.api_key_env, or use openai/NAME."
            )
        return None

    def _objection_to_address(self, url: str) -> str | None:
        if self._settings.address:
            if _origin(url) == _origin(self._settings.address):
                return None
            return "litellm does not use that address for this provider. For a server, use openai/NAME."
        origin = _origin(url)
        if origin == _origin(_USUAL_ADDRESSES.get(self._settings.family, "")):
            return None
        if self._falls_back_on_openai(origin):
            return f"this provider has no usual address. {_NAME_BOTH}"
        for name, address in _addresses_in_the_environment().items():
            if origin == _origin(address) and not _PROTOCOL_VARIABLE.fullmatch(name):
                return f"{name} sends it to another address than the provider's usual one. {_NAME_BOTH}"
        return None

    def _falls_back_on_openai(self, origin: str) -> bool:
        """litellm takes OpenAI's address, or what stands in for it, where a provider has none."""
        stand_ins = [os.environ.get(name, "") for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE")]
        if origin == _origin(_OPENAI_ADDRESS):
            return True
        if origin not in map(_origin, stand_ins):
            return False
        _, provider, _, address = litellm().get_llm_provider(self._settings.model)
        return address is None and provider in ("openai", *litellm().openai_compatible_providers)

    def _objection_to_borrowed_key(self, holders: list[str]) -> str | None:
        """litellm takes OpenAI's key where the provider's is not set."""
        if self._settings.family == "openai" or "OPENAI_API_KEY" not in holders:
            return None
        stem = self._settings.family.partition("_")[0].upper()
        if any(name.startswith(stem) for name in holders):
            return None
        return "its key is not set. Set the provider's usual variable, or name another in llm.api_key_env."


def _addresses_in_the_environment() -> dict[str, str]:
    addresses = {name: value for name, value in os.environ.items() if _ADDRESS_VARIABLE.search(name)}
    addresses["litellm.api_base"] = litellm().api_base
    return {name: address for name, address in addresses.items() if address}


def _origin(address: str) -> str:
    """The scheme, host and port. Some variables hold a bare host."""
    try:
        parts = urlsplit(address if "://" in address else f"https://{address}")
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:  # not every variable with such a name holds an address
        return address
    return f"{parts.scheme}://{parts.hostname}:{port}"
