"""Where reasons come from, and how they become a pool."""

import json
from pathlib import Path

import numpy as np
import pytest
from llm_server import completion, failure
from samples import dataset, from_histories, stages, taste_items, taste_log, taste_reasons

import cfxkit
from cfxkit import Context, InputError, ReasonPool
from cfxkit.engine.clustering import cluster, gather
from cfxkit_causalx.bullets import list_entries
from cfxkit_causalx.file_source import FileSource
from cfxkit_causalx.llm_source import names

DATA = from_histories({"7": ["1", "a-b"], "x-y": ["1"], "007": ["1"]})
PLAIN = '{"user": "7", "item": "1", "reasons": ["Café talk", "Cheap"]}'


def read(content, data=DATA):
    Path("r.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    given = FileSource(path=Path("r.jsonl")).read(Context(data))
    return [(data.user_ids[one.user], data.item_ids[one.item], list(one.sentences)) for one in given]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        f"\r\n{PLAIN}\r\n\r\n",
        f"# mine\n```json\n{PLAIN}\n```",
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        json.dumps([json.loads(PLAIN)], indent=2),
        '{"User_ID": 7, "itemId": 1.0, "Reasons": "Here you are:\\n1. Café talk\\n2) **Cheap**", "x": null}',
        '{"union_id": "7;1", "reasons": "- Café talk\\n- Cheap"}',
        '{"union_id": "7-1", "reasons": "Café talk\\nCheap"}\n{"union_id": "nobody-1", "reasons": "x"}',
    ],
)
def test_forms_of_one_file(content):
    assert read(content) == [("7", "1", ["Café talk", "Cheap"])]


def test_ids_stay_as_written_and_may_hold_the_joining_sign():
    lines = "\n".join(json.dumps({"union_id": union, "reasons": []}) for union in ("7-a-b", "x-y-1", "007;1"))
    assert read(lines) == [("7", "a-b", []), ("x-y", "1", []), ("007", "1", [])]
    with pytest.raises(InputError, match="cannot tell the user from the item"):
        read('{"union_id": "a-b-c", "reasons": []}', from_histories({"a": ["b-c"], "a-b": ["c"]}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{PLAIN}\n{PLAIN[:-5]}", "line 2"),
        ("user,item,reasons", "line 1"),
        ('{"user": "7", "reasons": []}', "item is missing"),
        ('{"user": "7", "item": "1"}', "reasons must be"),
        ('{"user": "7", "item": "1", "reasons": [{}]}', "reasons must be"),
        ('{"user": "8", "item": "1", "reasons": []}', "no line names a user and an item"),
        ('{"a":' * 100_000, "line 1"),
        (" ", "empty"),
    ],
    ids=range(8),
)
def test_a_faulty_file_is_named(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_number_that_starts_a_reason_is_no_bullet():
    assert list_entries("1.5 hours long\n3D effects") == ["1.5 hours long", "3D effects"]


def test_reasons_of_held_out_interactions_change_nothing():
    log = taste_log()
    data, lines = dataset(log), taste_reasons(log)
    held = log.groupby("user").cumcount(ascending=False) < 2
    tainted = [line | {"reasons": ["LEAK"]} if out else line for line, out in zip(lines, held, strict=True)]
    pools = []
    source, context = FileSource(path=Path("r.jsonl")), Context(data)
    for version in (lines, tainted[::-1]):
        Path("r.jsonl").write_text("\n".join(map(json.dumps, version)))
        pools.append(gather(list(source.read(context)), source, context))
    assert pools[0].fingerprint == pools[1].fingerprint
    assert pools[0].sizes()["interactions"] == len(data.train.items)
    assert pools[0].commonness[pools[0].index["Good reviews"]] == 1
    Path("r.jsonl").write_text("\n".join(json.dumps(line) for line in tainted if line["reasons"] == ["LEAK"]))
    with pytest.raises(InputError, match="None of the 120 entries"):
        gather(list(source.read(context)), source, context)


def test_clusters_are_recovered_and_repeats_count_toward_their_size():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(6, 50))
    vectors = np.vstack([centres[:4].repeat(4, 0) + 0.01 * rng.normal(size=(16, 50)), 3 * centres[4:]])
    labels = cluster(vectors, np.array([1] * 16 + [500, 1]), 20, 3)
    assert [len(set(labels[start : start + 4])) for start in range(0, 16, 4)] == [1] * 4
    assert sorted({*labels[:17]}) == [0, 1, 2, 3, 4]
    assert labels[17] == -1
    assert cluster(vectors[:1], np.array([9]), 20, 3).tolist() == [0]


@pytest.mark.parametrize(
    ("sentence", "title", "named"),
    [
        ("Loved the matrix and its style", "Matrix, The (1999)", False),
        ("Loved Matrix", "Matrix, The (1999)", True),
        ("A fan of toy story", "Toy Story (1995)", True),
        ("Likes big ideas", "Big (1988)", False),
        ("Anything", "", False),
    ],
)
def test_naming_the_item(sentence, title, named):
    assert names(sentence, title) == named


def test_an_llm_writes_reasons_for_a_sample_of_the_training_data(pipeline, server):
    def write(prompt):
        item = prompt.partition("|")[0]
        return completion(f"Sure:\n- Loves {item.split()[-1]}\n- Has read {item.partition(':')[0]}")

    pipeline["data"]["items"], pipeline["llm"] = taste_items(), server.settings | {"retries": 0}
    source = {"use": "llm", "sample": 90, "history": 2, "prompt": "$item|$history"}
    pipeline["methods"] = {name: {"reasons": source, "selector": "random"} for name in "ab"}
    server.respond = lambda prompt: failure(500) if prompt.startswith("Volume 0:") else write(prompt)
    assert cfxkit.check(pipeline).llm_calls == 90
    first = cfxkit.run(pipeline).manifest["reasons"]["a"]
    assert 0 < first["failures"] == 90 - first["interactions"]

    server.respond = write
    run = cfxkit.run(pipeline)
    assert ("reasons", "b") in stages(run, cached=True)
    assert len(server.requests) <= 90 + first["failures"]
    pool = ReasonPool.load(run.folder / run.manifest["reasons"]["a"]["file"])
    assert pool.sentences == ["Loves astronomy.", "Loves cooking.", "Loves pirates."]
    assert pool.sizes()["interactions"] == 90

    data = dataset(taste_log(), items=taste_items())
    windows = {
        f"{data.describe(own[at], 20)}|"
        + ("\n".join(f"- {data.describe(i, 20)}" for i in own[max(0, at - 2) : at]) or "(none)")
        for own in map(data.train.of, range(data.n_users))
        for at in range(len(own))
    }
    assert set(server.prompts) <= windows
