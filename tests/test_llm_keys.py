"""Which key goes to which address. Requests end in a fake transport, and no socket can be opened."""

import os
import re
import socket

import httpx
import httpx2
import pytest
from samples import llm

from cfxkit import InputError, Prompt
from cfxkit.llm.library import litellm
from cfxkit.llm.settings import LLMSettings
from cfxkit_llm_profile.profile import ProfileFilter

ELSEWHERE = "https://elsewhere.invalid/v1"
VARIABLES = [
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AZURE_API_KEY",
    "AZURE_AD_TOKEN",
    "COHERE_API_KEY",
    "DATABRICKS_API_KEY",
    "FIREWORKS_API_KEY",
    "GEMINI_API_KEY",
    "GROQ_API_KEY",
    "HOSTED_VLLM_API_KEY",
    "LLAMAFILE_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "OPENROUTER_API_KEY",
    "MINE",
]
PROVIDERS = [
    "openai",
    "text-completion-openai",
    "anthropic",
    "azure",
    "cohere_chat",
    "databricks",
    "gemini",
    "groq",
    "hosted_vllm",
    "llamafile",
    "mistral",
    "ollama",
    "openrouter",
]


@pytest.fixture
def sent(monkeypatch):
    """For each prompt that is sent, its host and the variables whose keys it holds."""
    requests = []

    def refuse(*_, **__):
        raise OSError("this test opens no connection")

    def record(library):
        def handle(transport, request):
            content = f"{request.url} {request.headers.raw} {request.read()}"
            keys = set(re.findall(r"key-of-(\w+)", content))
            if keys or "a prompt" in content:
                requests.append((request.url.host, keys))
            return library.Response(400, json={"error": {"message": "recorded"}})

        return handle

    for name in list(os.environ):
        if re.search("KEY|TOKEN|_BASE|^AWS_", name):
            monkeypatch.delenv(name)
    for name in VARIABLES:
        monkeypatch.setenv(name, f"key-of-{name}")
    litellm().in_memory_llm_clients_cache.flush_cache()  # its clients remember the environment
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for library in (httpx, httpx2):
        monkeypatch.setattr(library.HTTPTransport, "handle_request", record(library))
    return requests


def ask(model, **settings):
    return llm(model=model, retries=0, **settings).ask([Prompt("a prompt", 20)])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_another_address_gets_only_the_key_that_is_named_for_it(sent, provider):
    ask(f"{provider}/m", api_base=ELSEWHERE)
    assert sent == [("elsewhere.invalid", set())]
    ask(f"{provider}/m", api_base=ELSEWHERE, api_key_env="MINE")
    assert sent[1] == ("elsewhere.invalid", {"MINE"})
    assert all(request == sent[1] for request in sent[2:])


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("openai/m", "OPENAI_BASE_URL"),
        ("gpt-4o-mini", "OPENAI_API_BASE"),
        ("claude-haiku-4-5", "ANTHROPIC_BASE_URL"),
        ("command-r7b-12-2024", "COHERE_API_BASE"),
        ("groq/m", "GROQ_API_BASE"),
    ],
)
def test_so_does_an_address_from_the_environment(sent, monkeypatch, model, variable):
    monkeypatch.setenv(variable, ELSEWHERE)
    ask(model)
    ask(model, api_key_env="MINE")
    assert sent == [("elsewhere.invalid", set()), ("elsewhere.invalid", {"MINE"})]


@pytest.mark.parametrize("address", [ELSEWHERE, "https://openrouter.ai/api/v1"])
def test_openai_s_address_variable_does_not_move_other_providers(sent, monkeypatch, address):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    ask("command-r7b-12-2024")
    ask("openrouter/m")
    assert sent == [("api.cohere.com", {"COHERE_API_KEY"}), ("openrouter.ai", {"OPENROUTER_API_KEY"})]


@pytest.mark.parametrize(
    ("address", "keys"),
    [
        (None, {"OPENAI_API_KEY"}),
        ("https://api.openai.com/v1/", {"OPENAI_API_KEY"}),
        ("http://api.openai.com/v1", set()),
        ("https://api.openai.com.invalid/v1", set()),
    ],
)
def test_the_usual_key_goes_to_exactly_the_usual_address(sent, address, keys):
    ask("openai/m", api_base=address)
    assert [found for _, found in sent] == [keys]


@pytest.mark.parametrize(
    ("model", "environment", "message"),
    [
        ("fireworks_ai/m", {"FIREWORKS_API_BASE": ELSEWHERE}, "FIREWORKS_API_BASE sends it"),
        ("bedrock/amazon.nova-lite-v1:0", {"AWS_BEDROCK_RUNTIME_ENDPOINT": ELSEWHERE}, "ENDPOINT sends it"),
        ("lm_studio/m", {"OPENAI_BASE_URL": ELSEWHERE}, "no usual address"),
        ("lm_studio/m", {}, "no usual address"),
        ("deepinfra/m", {}, "its key is not set"),
        ("watsonx/m", {"WATSONX_IAM_URL": ELSEWHERE, "WX_API_KEY": "key-of-WX"}, "WATSONX_IAM_URL"),
        ("openai/m", {"OPENAI_BASE_URL": ELSEWHERE, "OPENAI_CUSTOM_HEADERS": "Api-Key: key-of-X"}, "HEADERS"),
    ],
)
def test_nothing_is_sent_where_litellm_picks_a_strange_address_or_key(
    sent, monkeypatch, model, environment, message
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=message):
        ask(model)
    assert not sent


def test_nor_where_a_program_has_changed_litellm_s_address(sent, monkeypatch):
    monkeypatch.setattr(litellm(), "api_base", ELSEWHERE)
    with pytest.raises(InputError, match=r"litellm\.api_base sends it"):
        ask("openai/m")
    assert not sent


@pytest.mark.parametrize("model", ["gemini/gemini-2.5-flash", "anthropic/claude-haiku-4-5"])
def test_a_key_that_was_never_set_stops_everything(sent, monkeypatch, model):
    for name in VARIABLES:
        monkeypatch.delenv(name)
    with pytest.raises(InputError, match="refused the key, or got none"):
        ask(model)
    assert not sent


def test_a_named_key_does_not_follow_to_another_provider_s_model(sent):
    shared = LLMSettings("gpt-4o-mini", api_key_env="MINE")
    assert ProfileFilter(model="gpt-4o").llm_settings(shared).api_key_env == "MINE"
    assert ProfileFilter(model="claude-haiku-4-5").llm_settings(shared).api_key_env is None
