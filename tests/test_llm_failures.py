"""Servers that fail, break off or think, and the requests that each provider accepts."""

import json
import sys

import pytest
from llm_server import completion, failure
from samples import llm, taste_items, taste_reasons

import cfxkit
from cfxkit import Answer, InputError, Prompt
from cfxkit.base.hashing import fingerprint
from cfxkit.base.progress import Progress
from cfxkit.base.store import ANSWERS, Store
from cfxkit.llm.client import LLMs
from cfxkit.llm.settings import LLMSettings

NO_QUOTA = {"message": "You exceeded your current quota", "type": "insufficient_quota"}


def ask(server, model="openai/test", texts=("a",), **settings):
    client = llm(model=model, api_base=server.address, retries=0, **settings)
    return client.ask([Prompt(str(text), 20) for text in texts])


@pytest.mark.parametrize(
    ("reply", "message", "calls"),
    [
        ((429, {"error": NO_QUOTA}), "exceeded your current quota", 1),
        (failure(400, "Your credit balance is too low"), "credit balance is too low", 1),
        (failure(400, "x is not a valid model ID"), "not a valid model ID", 5),
        (failure(400, "API key expired. Please renew it."), "API key expired", 5),
        (failure(401, "This key has expired"), "This key has expired", 1),
        (failure(503, "overloaded"), "overloaded", 5),
        (completion(""), "empty", 5),
    ],
)
def test_first_calls_that_all_fail_stop_the_run_with_the_server_s_message(server, reply, message, calls):
    server.respond = lambda prompt: reply
    with pytest.raises(InputError, match=message):
        ask(server, texts=range(330))
    assert len(server.requests) == calls


def test_credit_that_runs_out_on_the_way_stops_the_run(server):
    server.respond = lambda prompt: completion("fine") if prompt == "0" else (429, {"error": NO_QUOTA})
    with pytest.raises(InputError, match="account's credit"):
        ask(server, texts=range(30))


@pytest.mark.parametrize("calls", [1, 2])
def test_a_few_calls_that_all_fail_are_an_error_at_the_end(server, calls):
    server.respond = lambda prompt: completion("fine") if prompt == "good" else failure(400, "no such model")
    llms = LLMs()
    client = llms.of(LLMSettings(**server.settings), Progress(visible=False))
    llms.check_answered()
    client.ask([Prompt(str(number), 20) for number in range(calls)])
    with pytest.raises(InputError, match=rf"failed \({calls} in all\).*no such model"):
        llms.check_answered()
    client.ask([Prompt("good", 20)])
    llms.check_answered()


def test_one_user_s_bad_prompts_stop_neither_a_run_nor_its_repetition(server):
    server.respond = lambda prompt: completion("I", "content_filter" if int(prompt) < 8 else "stop")
    for _ in range(2):
        answers = ask(server, texts=range(30))
        assert [answer.text for answer in answers] == [""] * 8 + ["I"] * 22


def test_a_complaint_that_quotes_part_of_the_key_is_shown_without_it(server, monkeypatch):
    monkeypatch.setenv("MINE", "sk-proj-4f9a1c77e2b0")
    server.respond = lambda prompt: failure(401, "Incorrect API key provided: sk-proj-4f****e2b0. Renew it.")
    with pytest.raises(InputError, match=r"Incorrect API key provided: \[key\] Renew it"):
        ask(server, api_key_env="MINE")


@pytest.mark.parametrize(
    ("model", "finish"),
    [
        ("openai/m", "abort"),
        ("openai/m", "error"),
        ("hosted_vllm/m", "abort"),
        ("openrouter/m", "error"),
        ("deepseek/m", "insufficient_system_resource"),
        ("ollama/m", "length"),
        ("ollama_chat/m", "abort"),
    ],
)
def test_only_a_finished_answer_is_kept(server, model, finish):
    server.respond = lambda prompt: completion("half an ans", finish)
    (answer,) = ask(server, model)
    assert not answer.text
    assert any(words in answer.error for words in ("broke off", "cut short", "finish_reason 'error'"))
    server.respond = lambda prompt: completion("a whole answer that has no full stop")
    assert ask(server, model) == [Answer("a whole answer that has no full stop")]
    assert ask(server, model, max_calls=0) == [Answer("a whole answer that has no full stop")]


@pytest.mark.parametrize(
    "text", ["Hm, 0?</think>\n\nYes", "<think>Hm</think>Yes", "[THINK]Hm[/THINK]Yes", "a</think>b</think>Yes"]
)
def test_thoughts_are_no_part_of_an_answer(server, text):
    server.respond = lambda prompt: completion(text)
    assert ask(server) == [Answer("Yes")]


@pytest.mark.parametrize(
    ("model", "kept", "answer"),
    [
        ("openai/m", "Hm, 0?</think> Yes", "Yes"),
        ("openai/m", "Hm, 0?</think>", "asked again"),
        ("openai/m", "A long answer without a full stop", "A long answer without a full stop"),
        ("ollama/m", "A long answer that was cut in the mid", "asked again"),
        ("ollama/m", "A long answer that came to its end.", "A long answer that came to its end."),
        ("ollama/m", "-1", "-1"),
    ],
)
def test_thoughts_and_fragments_in_a_released_cache_are_not_served(server, model, kept, answer):
    context = 8192 if model.startswith("ollama") else None
    identity = fingerprint([model, server.address, 0.0, [None, 0], {}, context])
    Store(ANSWERS).put({fingerprint(identity, "a", 20, False): kept.encode()})
    server.respond = lambda prompt: completion("asked again")
    assert ask(server, model) == [Answer(answer)]


def test_llama_server_s_answers_belong_to_the_model_that_it_runs(server):
    server.respond = lambda prompt: completion(server.model_file)
    for server.model_file in ("first.gguf", "second.gguf", "first.gguf", "second.gguf"):
        assert ask(server, "llamafile/any") == [Answer(server.model_file)]
    assert len(server.requests) == 2
    server.stop()
    assert ask(server, "llamafile/any") == [Answer("second.gguf")]


def thinker(server):
    """Needs 500 tokens before it answers."""

    def respond(prompt):
        request = server.requests[-1]
        limit = request.get("max_tokens") or request["max_completion_tokens"]
        return completion("1") if limit > 500 else completion("", "length")

    return respond


@pytest.fixture
def judged(pipeline, server, tmp_path):
    reasons = tmp_path / "reasons.jsonl"
    reasons.write_text("\n".join(map(json.dumps, taste_reasons(pipeline["data"]["interactions"]))))
    pipeline["data"] |= {"items": taste_items(), "split": "leave-last"}
    return pipeline | {
        "recommender": "ease",
        "users": {"ids": ["u0", "u1", "u2"]},
        "llm": server.settings | {"concurrency": 1},
        "methods": {"m": {"reasons": {"use": "file", "path": reasons}, "selector": "random"}},
        "evaluate": {"metrics": ["llm_support"]},
    }


def test_a_judge_that_thinks_by_default_gets_room(judged, server):
    server.respond = thinker(server)
    support = cfxkit.run(judged).metric("m", "llm_support")
    assert (support.value, support.n) == (1, 3)


def test_the_report_says_why_grades_are_missing(judged, server):
    server.respond = lambda prompt: completion("It depends.")
    assert "answer held no single grade" in (cfxkit.run(judged).folder / "report.html").read_text("utf-8")


def test_a_model_that_is_known_to_think_gets_room_at_once_and_that_is_in_the_forecast(judged, server):
    server.respond = thinker(server)
    assert ask(server, "openai/o3-mini") == [Answer("1")]
    assert len(server.requests) == 1
    (forecast,) = cfxkit.check(judged, overrides={"llm.model": "openai/o3-mini"}).llms
    assert forecast.answer_tokens == 3 * (40 + 4096)


@pytest.mark.parametrize("settings", [{"model": "openai/gpt-4o-mini"}, {"thinking_tokens": 9}])
def test_a_limit_that_is_known_to_be_meant_is_not_raised(server, settings):
    server.respond = thinker(server)
    assert "cut short" in ask(server, **settings)[0].error
    assert len(server.requests) == 1


@pytest.mark.parametrize(("effort", "thinking_tokens"), [("low", 0), ("high", 0), ("medium", 100)])
def test_claude_gets_no_temperature_and_a_limit_above_its_budget(server, effort, thinking_tokens):
    ask(server, "anthropic/claude-haiku-4-5", reasoning_effort=effort, thinking_tokens=thinking_tokens)
    (request,) = server.requests
    assert "temperature" not in request
    assert request["max_tokens"] >= request["thinking"]["budget_tokens"] + 20


@pytest.mark.parametrize(
    ("model", "effort", "think"),
    [
        ("gpt-oss:20b", None, "low"),
        ("gpt-oss:20b", "none", "low"),
        ("gpt-oss:20b", "high", "high"),
        ("qwen3", "none", False),
        ("qwen3", "low", True),
    ],
)
def test_ollama_is_told_to_think_in_words_that_the_model_takes(server, model, effort, think):
    ask(server, f"ollama_chat/{model}", reasoning_effort=effort)
    assert server.requests[0]["think"] == think


def test_ollama_s_options_are_merged_and_it_may_not_shorten_a_prompt(server):
    ask(server, "ollama_chat/qwen3", extra_body={"options": {"top_k": 5}})
    (request,) = server.requests
    assert request["options"] == {"num_ctx": 8192, "num_predict": 20, "temperature": 0, "top_k": 5}
    assert (request["truncate"], request["shift"]) == (False, False)


@pytest.mark.parametrize("provider", ["llamafile", "hosted_vllm"])
def test_an_effort_of_none_turns_thinking_off(server, provider):
    ask(server, f"{provider}/m", reasoning_effort="none", extra_body={"chat_template_kwargs": {"a": 1}})
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False, "a": 1}


def test_a_provider_s_missing_library_is_named(server, monkeypatch):
    for name in ("google.auth", "google.oauth2", "vertexai"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=r"needs a library that is not installed.*google"):
        ask(server, "vertex_ai/gemini-2.5-flash")


def test_a_moderated_prompt_fails_alone_and_is_not_blamed_on_the_key(server):
    flagged = failure(403, 'm requires moderation on OpenAI. Your input was flagged for "violence"')
    server.respond = lambda prompt: flagged if prompt == "bad" else completion("fine")
    bad, good = ask(server, "openrouter/m", ["bad", "good"])
    assert "withheld" in bad.error
    assert "flagged for" in bad.error
    assert good == Answer("fine")
