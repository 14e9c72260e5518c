"""`cfxkit serve` as a real process: its JSON, its guards and its page."""

import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import influence_only
import jsonschema
import pytest
from llm_server import Server, completion, topics
from playwright.sync_api import expect
from samples import HOSTILE, taste_items, taste_log, taste_reasons

import cfxkit
from cfxkit.api.explorer.app import MOST_REQUEST_BYTES
from cfxkit.cli import main

SHOWN = " ".join(HOSTILE.split())
expect.set_options(timeout=60_000)


@contextmanager
def serving(folder, *options):
    command = [sys.executable, "-m", "cfxkit", "serve", folder, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


@pytest.fixture(scope="module")
def address(full_run, tmp_path_factory):
    llm = Server()
    llm.respond = lambda prompt: completion(f"Now: {topics(prompt)[1]['choices'][0]['message']['content']}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFXKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        with serving(full_run.folder, "--llm", f"api_base={llm.address}") as link:
            yield link
    llm.stop()


@pytest.fixture
def client(address):
    root, token = address.split("?token=")
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=root, headers=headers, trust_env=False, timeout=120) as opened:
        yield opened


@pytest.fixture
def row(full_run):
    return next(row for row in full_run.explanations if len(row.removed) > 1)


def test_answers_agree_with_the_run_and_follow_their_schemas(client, full_run, row):
    ranked = cfxkit.ReasonEditor(full_run).original(row.user)
    requests = {
        "run": None,
        "users": {"start": "u1", "count": 3},
        "items": {"search": "volume 44"},
        "user": {"user": row.user},
        "influence": {"user": row.user, "item": row.recommended},
        "what-if": {"user": row.user, "without": row.removed},
        "rank": {"user": row.user, "item": row.replacement, "without": row.removed},
        "why": {"user": row.user},
        "why-not": {"user": row.user, "item": row.replacement},
        "rerank": {"user": row.user, "method": "causalx", "reasons": ranked.reasons},
    }
    document = client.get("/openapi.json").json()
    answers = {}
    assert list(document["paths"]) == [f"/api/{name}" for name in requests]
    for name, values in requests.items():
        ((verb, described),) = document["paths"][f"/api/{name}"].items()
        answers[name] = client.request(
            verb, f"/api/{name}", **{"params" if verb == "get" else "json": values}
        ).json()
        schema = described["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(answers[name], schema | {"components": document["components"]})

    assert (answers["run"]["editable"], answers["users"]) == (["causalx"], ["u1", "u10", "u11"])
    assert answers["user"]["recommendations"]["items"][0] == row.recommended
    assert answers["user"]["explanations"][0]["text"] == row.text
    assert (answers["what-if"]["recommendations"]["items"][0], answers["what-if"]["exact"]) == (
        row.replacement,
        True,
    )
    assert (answers["why-not"]["replacement"], answers["why-not"]["holds"]) == (row.replacement, True)
    assert answers["why"]["text"] == row.text
    assert [match["item"] for match in answers["items"]] == ["i44"]
    assert answers["influence"] == {entry["item"]: entry["influence"] for entry in answers["user"]["history"]}
    assert answers["rank"]["rank"] == 1 < answers["rank"]["former_rank"]
    assert answers["rerank"]["ranking"] == ranked.ranking


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("what-if", {"user": "U7", "without": []}, 400, "Did you mean 'u7'"),
        ("what-if", {"user": "u7", "without": ["volume 44"]}, 400, "Give one of these IDs: i44"),
        ("what-if", {"user": "\ud800", "without": []}, 422, "user"),
        ("what-if", {"user": 7}, 422, "without: Field required"),
        (
            "rerank",
            {"user": "u7", "method": "verified", "reasons": ["a"]},
            400,
            "no method 'verified' with reasons",
        ),
        ("rerank", {"user": "u7", "method": "causalx", "reasons": []}, 400, "at least one reason"),
        ("rerank", {"user": "u7", "method": "causalx", "reasons": ["a"] * 201}, 422, "at most 200"),
        ("why", {"user": "u7", "method": "causalx"}, 400, "no method 'causalx' that gives sets"),
        ("nowhere", {}, 404, "Not Found"),
    ],
)
def test_a_mistake_gets_a_message(client, path, body, status, message):
    response = client.post(
        f"/api/{path}", content=json.dumps(body), headers={"Content-Type": "application/json"}
    )
    assert response.status_code == status
    assert message in response.json()["error"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_only_its_own_page_is_answered(client, headers, status):
    assert client.get("/api/run", headers=headers).status_code == status
    assert (
        client.post("/api/what-if", json={"user": "u7", "without": []}, headers=headers).status_code == status
    )


def test_nothing_of_the_run_is_told_without_the_token(client, address, page):
    root, token = address.split("?token=")
    assert len(token) >= 32
    paths = client.get("/openapi.json").json()["paths"]
    with httpx.Client(base_url=root, trust_env=False) as stranger:
        for path, verbs in [*paths.items(), ("/openapi.json", ["get"])]:
            for wrong in ({}, {"token": ""}, {"token": token[:-1]}, {"token": "é"}):
                assert stranger.request(*verbs, path, params={"user": "u7", **wrong}).status_code == 401
        answer = stranger.get("/api/user", params={"user": "u7", "token": token})
        assert (answer.json()["user"], answer.cookies) == ("u7", {})
    page.goto(root)
    expect(page.get_by_role("alert")).to_contain_text("Open the link that")


def test_a_large_request_is_refused_however_it_is_sent(client):
    body = b" " * (MOST_REQUEST_BYTES + 1)
    headers = {"Content-Type": "application/json"}
    for content in (body, iter([body])):
        assert client.post("/api/what-if", content=content, headers=headers).status_code == 413


def test_a_port_that_is_taken_is_named(full_run, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", str(full_run.folder), "--port", str(taken.getsockname()[1])]) == 2
    assert "Choose another with --port" in capsys.readouterr().err


def test_unticking_by_keyboard_changes_the_list(page, address, full_run, row):
    ask = cfxkit.Questions(full_run)
    page.goto(address)
    expect(page.locator("#user")).to_have_value("u0")
    page.get_by_label("User").fill(row.user)
    page.keyboard.press("Enter")
    expect(page.locator("#methods p").first).to_have_text(row.text)

    expect(page.locator("#waiting")).to_be_empty()
    page.get_by_role("button", name="Tick all").focus()
    for key in ("Tab", "Space", "ArrowDown", "Space"):
        page.keyboard.press(key)
    influence = ask.influence(row.user)
    strongest = sorted(influence, key=influence.get, reverse=True)[:2]
    names = page.locator("#list li > :first-child")
    expect(names).to_have_text(ask.what_if(row.user, strongest).titles)
    expect(page.locator("#evidence")).to_have_text("exact")

    page.get_by_role("button", name="Tick all").press("Enter")
    expect(page.locator("#methods p").first).to_have_text(row.text)
    page.get_by_role("button", name="Untick").first.press("Enter")
    expect(names.first).to_have_text(re.compile(f"Volume {row.replacement[1:]}$"))
    expect(page.locator("#history input:not(:checked)")).to_have_count(len(row.removed))
    page.get_by_role("button", name="Tick all").press("Enter")
    expect(names).to_have_text(ask.recommend(row.user).titles)


def test_any_item_is_explained_for_the_list_shown(page, address, full_run):
    ask = cfxkit.Questions(full_run)
    third = ask.recommend("u7").items[2]
    page.goto(f"{address}&user=u7")
    page.locator("#list button").nth(2).click()
    cards = page.locator("#methods article")
    why = ask.why("u7", third)
    expect(cards.first).to_contain_text(why.text)
    expect(cards.nth(1).locator("blockquote").first).to_contain_text("Now: This person likes")
    expect(cards.nth(2)).to_contain_text("is number 3 in your list")
    influence = ask.influence("u7", third)
    strongest = max(influence, key=influence.get)
    expect(page.locator("#history input").first).to_have_attribute("value", strongest)

    # The edit is listed even where the table does not show its rows.
    page.get_by_label("Find").fill("qwzx")
    cards.first.get_by_role("button", name="Untick").click()
    shown = ask.what_if("u7", why.removed, 30).items
    expect(page.locator("#edits button")).to_have_count(len(why.removed))
    expect(page.locator("#standing")).to_contain_text(f"is number {shown.index(third) + 1}. ▼ was 3")

    low = shown[-1]
    page.get_by_label("title or ID").fill(f"VOLUME {low[1:]}")
    page.locator("#matches li", has_text=re.compile(f"ID {low}$")).get_by_role("button").click()
    expect(page.locator("#why-not-answer .rank")).to_contain_text("is number 30.")
    expect(page.locator("#why-not-answer")).to_contain_text(ask.why_not("u7", low, why.removed).text)


def test_the_address_decides_the_page_and_waiting_shows(page, address):
    unticked = page.locator("#history input:not(:checked)")
    page.goto(f"{address}&user=u7")
    held = []
    page.route("**/api/what-if", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/what-if"):
        page.locator("#history input").first.uncheck()
    expect(page.locator("#list")).to_have_attribute("aria-busy", "true")
    expect(page.locator("#waiting")).to_have_text("Working…")
    held[0].continue_()
    expect(page.locator("#waiting")).to_be_empty()
    edited = page.locator("#list li").all_text_contents()

    page.get_by_role("link", name="History").click()
    for user in ("u1", "nobody"):
        page.get_by_label("User").fill(user)
        page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Unknown user 'nobody'")
    page.go_back()
    expect(page.get_by_label("User")).to_have_value("u1")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(unticked).to_have_count(0)
    for step in (page.go_back, page.reload):
        step()
        expect(page.get_by_label("User")).to_have_value("u7")
        expect(page.locator("#list li")).to_have_text(edited)
        expect(unticked).to_have_count(1)
    assert page.url.startswith(address)


def test_profiles_show_as_text_and_reasons_can_be_edited(page, address, full_run):
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto(f"{address}&user=u3")
    expect(page.locator("blockquote").first).to_contain_text(f"{SHOWN} This person likes")
    expect(page.locator("#methods")).to_contain_text("Set aside by llm-profile")
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    editor = cfxkit.ReasonEditor(full_run)
    data = cfxkit.Inspector(full_run).data
    edited = editor.rank("u3", drop=0, add="Loves astronomy")
    assert edited.ranking != editor.original("u3").ranking
    page.locator("fieldset input").first.uncheck()
    page.get_by_label("Add a reason").fill("Loves astronomy")
    page.keyboard.press("Enter")
    titles = [data.titles[data.item_index[item]] for item in edited.ranking]
    expect(page.locator("#rankings li > :first-child")).to_have_text(titles)


def test_an_llm_ranks_edited_reasons_beside_a_model_that_offers_only_influence(page, server):
    log = taste_log()
    Path("reasons.jsonl").write_text("\n".join(map(json.dumps, taste_reasons(log))))
    forwards = list(range(1, 21))
    server.respond = lambda prompt: completion(
        json.dumps({"ranking": forwards[::-1] if "Wants dragons" in prompt else forwards})
    )
    reasons = {"use": "file", "path": "reasons.jsonl"}
    pipeline = {
        "recommender": f"{influence_only.__file__}:InfluenceOnly",
        "data": {"split": "leave-last"},
        "users": {"ids": ["u0"]},
        "llm": server.settings,
        "methods": {"asked": {"reasons": reasons, "selector": "random", "ranker": "llm"}},
    }
    run = cfxkit.run(pipeline, interactions=log, items=taste_items())
    (stored,) = run.explanations
    titles = [f"Volume {item[1:]}" for item in stored.candidates]
    options = ("--llm", f"api_base={server.address}", "--plugin", influence_only.__file__)
    with serving(run.folder, *options) as link:
        page.goto(link)
        ranking = page.locator("#rankings li > :first-child")
        expect(ranking).to_have_text(titles)
        expect(page.locator("article h3")).to_have_text(["asked"])
        favourite = stored.recommender_ranking[0][1:]
        expect(page.locator("#rankings")).to_contain_text(f"the recommender puts Volume {favourite} first")
        page.get_by_label("Add a reason").fill("Wants dragons")
        page.keyboard.press("Enter")
        expect(ranking).to_have_text(titles[::-1])
        page.get_by_role("button", name="Reset reasons").click()
        expect(ranking).to_have_text(titles)
        expect(page.locator("fieldset input:checked")).to_have_count(len(stored.reasons))

        expect(page.locator("#evidence")).to_have_text("exact")
        page.locator("#history input").first.uncheck()
        expect(page.locator("#evidence")).to_have_text("estimated")
        expect(page.locator("#change")).to_contain_text("Estimated from influence")
        page.get_by_label("title or ID").fill(page.locator("#list button").last.inner_text())
        page.locator("#matches button").first.click()
        expect(page.locator("#why-not-answer")).to_contain_text("is number 10. What keeps it there cannot be")
