"""The LLM layer against a server on loopback."""

import json
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from llm_server import completion, failure
from samples import llm

from cfxkit import Answer, InputError, Prompt

KEY = "sk-test-4f9a1c77e2b0"


def prompts(*texts):
    return [Prompt(str(text), 20) for text in texts]


def echo(prompt):
    return completion(f"re {prompt}")


def test_answers_keep_their_order_and_are_asked_for_once(server):
    server.respond = echo
    asked = prompts("a", "b", "a", "c")
    assert [answer.text for answer in llm(**server.settings).ask(asked)] == ["re a", "re b", "re a", "re c"]
    assert llm(**server.settings).ask(asked[::-1])[0] == Answer("re c")
    assert sorted(server.prompts) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("change", "asked_again"),
    [
        ({"model": "openai/other"}, True),
        ({"temperature": 0.5}, True),
        ({"thinking_tokens": 9}, True),
        ({"reasoning_effort": "low"}, True),
        ({"extra_body": {"top_k": 1}}, True),
        ({"timeout": 5, "retries": 0, "concurrency": 1, "max_calls": 9, "temperature": 0.0}, False),
    ],
)
def test_the_cache_is_keyed_on_what_affects_the_answer(server, change, asked_again):
    llm(**server.settings).ask(prompts("a"))
    llm(**server.settings | change).ask(prompts("a"))
    assert len(server.requests) == 1 + asked_again


def test_another_limit_or_address_is_another_question(server, monkeypatch):
    llm(**server.settings).ask([Prompt("a", 20), Prompt("a", 21)])
    monkeypatch.setenv("OPENAI_BASE_URL", server.address.replace("v1", "v2"))
    llm(model="openai/test").ask(prompts("a"))
    assert len(server.requests) == 3


def test_answers_cached_by_the_first_format_are_found():
    Path("cache").mkdir()
    with closing(sqlite3.connect("cache/llm.sqlite")) as database, database:
        database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
        database.execute(
            "INSERT INTO entries VALUES (?, ?)",
            ["c62b162a3e7fd3122dd8d677dfbeb4f73319d5a4b4e02cc90a3376fb090a568f", b"kept"],
        )
    client = llm(model="openai/test", api_base="http://127.0.0.1:1/v1", max_calls=0)
    assert client.ask(prompts("a")) == [Answer("kept")]


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm", "llamafile", "ollama_chat"])
@pytest.mark.parametrize("status", [429, 500])
def test_a_transient_failure_is_retried_by_one_layer(server, provider, status):
    settings = server.settings | {"model": f"{provider}/test"}
    server.respond = lambda prompt: failure(status) if len(server.requests) < 3 else echo(prompt)
    assert llm(**settings).ask(prompts("a")) == [Answer("re a")]
    if status == 429:
        assert server.times[1] - server.times[0] >= 0.2
    server.respond = lambda prompt: failure(status)
    assert str(status) in llm(**settings, retries=1).ask(prompts("b"))[0].error
    assert server.prompts == ["a"] * 3 + ["b"] * 2


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (completion(""), "empty"),
        (completion(None), "empty"),
        (completion(" \n"), "empty"),
        (completion("<think>hm</think>"), "empty"),
        ((200, completion("")[1] | {"choices": []}), "empty|failed"),
        (completion("half an ans", "length"), "cut short"),
        (completion("I", "content_filter"), "withheld"),
        (failure(400), "400"),
        (failure(400, "This model's maximum context length is 8 tokens"), "too long"),
    ],
)
def test_a_bad_answer_fails_alone_and_is_not_cached(server, reply, complaint):
    server.respond = lambda prompt: reply if prompt == "bad" else echo(prompt)
    client = llm(**server.settings, retries=0)
    bad, good = client.ask(prompts("bad", "good"))
    assert any(words in bad.error for words in complaint.split("|"))
    assert (bad.text, good) == ("", Answer("re good"))
    assert client.ask(prompts("bad")) == [bad]
    server.respond = echo
    assert llm(**server.settings).ask(prompts("bad", "good"))[0] == Answer("re bad")
    assert server.prompts[server.prompts.index("good") :] == ["good", "bad"]


def test_a_slow_answer_times_out(server):
    release = threading.Event()
    server.respond = lambda prompt: (prompt == "slow" and release.wait(30), echo(prompt))[1]
    llm(**server.settings).ask(prompts("litellm loads much on its first call"))
    quick, slow = llm(**server.settings, timeout=1, retries=1).ask(prompts("quick", "slow"))
    release.set()
    assert quick.text == "re quick"
    assert "llm.timeout" in slow.error
    assert server.prompts.count("slow") == 2


def test_an_answer_that_trickles_in_is_held_to_the_timeout(server):
    release = threading.Event()

    def trickle():
        for _ in range(100):
            if release.wait(0.1):
                return
            yield b" "
        yield json.dumps(completion("late")[1]).encode()

    server.respond = lambda prompt: (200, trickle())
    (answer,) = llm(**server.settings, timeout=0.5, retries=0).ask(prompts("a"))
    release.set()
    assert answer == Answer(error="the LLM gave no answer within llm.timeout = 0.5 s")


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm", "llamafile", "ollama_chat"])
@pytest.mark.parametrize(
    ("status", "message"), [(401, "refused the key"), (403, "key"), (404, "model's name")]
)
def test_a_refusal_stops_everything_after_one_call(server, provider, status, message):
    server.respond = lambda prompt: failure(status)
    with pytest.raises(InputError, match=message):
        llm(**server.settings | {"model": f"{provider}/test"}).ask(prompts(*range(30)))
    assert len(server.requests) == 1


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm", "llamafile", "ollama_chat"])
def test_an_unreachable_server_is_named(server, provider):
    server.stop()
    with pytest.raises(InputError, match=f"Cannot reach {provider}/test at 127.0.0.1"):
        llm(**server.settings | {"model": f"{provider}/test"}).ask(prompts("a"))


def test_own_servers_are_told_not_to_think_and_ollama_its_context(server):
    for provider in ("ollama_chat", "hosted_vllm"):
        assert llm(**server.settings | {"model": f"{provider}/qwen3"}).ask(prompts("a"))[0].text
    ollama, vllm = server.requests
    assert (ollama["think"], ollama["options"]["num_ctx"], ollama["options"]["temperature"]) == (
        False,
        8192,
        0,
    )
    assert (vllm["chat_template_kwargs"], vllm["temperature"]) == ({"enable_thinking": False}, 0)


def test_concurrency_is_bounded_and_used(server):
    together = threading.Barrier(3, timeout=20)
    server.respond = lambda prompt: (prompt != "0" and together.wait(), time.sleep(0.02), echo(prompt))[2]
    assert not any(answer.error for answer in llm(**server.settings, concurrency=3).ask(prompts(*range(13))))
    assert server.most_under_way == 3


def test_the_limit_holds_even_for_calls_that_nobody_announced(server):
    with pytest.raises(InputError, match="max_calls is 4"):
        llm(**server.settings, max_calls=4).ask(prompts(*range(20)))
    assert len(server.requests) <= 4


def test_runs_at_the_same_time_share_the_cost(server):
    server.respond = lambda prompt: (time.sleep(0.05), echo(prompt))[1]
    clients = [llm(**server.settings) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda client: client.ask(prompts(*range(20))), clients))
    assert answers == [[Answer(f"re {number}") for number in range(20)]] * 3
    assert len(server.requests) == 20
    assert not list(Path("cache/llm.locks").iterdir())


def test_a_killed_run_loses_only_the_call_under_way(server):
    script = (
        "from cfxkit import Prompt; from cfxkit.llm.client import *\n"
        f"client = LLMs().of(LLMSettings(**{server.settings}, concurrency=1), Progress(False))\n"
        "client.ask([Prompt(str(number), 20) for number in range(9)])"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        server.respond = lambda prompt: (prompt == "5" and process.kill(), echo(prompt))[1]
    server.respond = echo
    llm(**server.settings).ask(prompts(*range(9)))
    assert sorted(server.prompts) == list("0123455678")


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "MINE"])
def test_a_key_that_the_server_repeats_goes_nowhere(server, monkeypatch, capfd, caplog, variable):
    monkeypatch.setenv(variable, KEY)
    server.respond = lambda prompt: completion(f"got {KEY}") if prompt == "200" else failure(int(prompt), KEY)
    client = llm(**server.settings, retries=0, api_key_env=variable)
    seen = [repr(client.ask(prompts(200, 400, 429, 500)))]
    for status in (401, 404):
        with pytest.raises(InputError) as caught:
            client.ask(prompts(status))
        seen.append(str(caught.getrepr(style="native")))
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in "".join([*seen, *capfd.readouterr(), caplog.text])
    assert not any(KEY.encode() in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_a_damaged_cache_is_set_aside_and_its_answers_asked_again(server):
    Path("cache").mkdir()
    Path("cache/llm.sqlite").write_text("not a database, but perhaps worth saving" * 9)
    assert llm(**server.settings).ask(prompts("a"))[0].text
    assert "worth saving" in next(Path("cache").glob("llm.sqlite.damaged-*")).read_text()
