"""Every bundled component passes the conformance kit."""

import hashlib
import json
import zipfile
from pathlib import Path

import pytest
from llm_server import completion, topics
from samples import taste_reasons

from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.restoring import make_component
from cfxkit.testing import check_component, small_log
from cfxkit_datasets import movielens

BUNDLED = {folder.name for folder in (Path(__file__).parents[1] / "plugins").iterdir()}
NEUMF = {"embedding": 4, "hidden": [8, 4], "epochs": 30, "batch_size": 256}
QUICK = {"epochs": 8, "patience": 0, "settings": {"learning_rate": 0.02}}
OPTIONS = {
    "dataset table": [{"interactions": small_log()}],
    "recommender neumf": [NEUMF, NEUMF | {"objective": "mse"}],
    "recommender recbole": [
        {"model": name} | QUICK for name in ("BPR", "LightGCN", "SimpleX", "EASE", "MultiVAE")
    ]
    + [
        {
            "model": "GRU4Rec",
            "epochs": 3,
            "settings": {"embedding_size": 8, "hidden_size": 8, "MAX_ITEM_LIST_LENGTH": 6},
        }
    ],
    "history-filter llm-profile": [{"shortlist": 2}],
    "counterfactual-generator top-popular": [{"size": 2}],
    "counterfactual-generator random": [{"size_from": "other"}],
    "counterfactual-generator verified": [{"budget": 1}, {"budget": 0}],
    "counterfactual-generator lxr": [{"steps": 5, "hidden": 8}],
    "explanation-selector aligned": [{"budget": 1}],
    "explanation-selector causalx": [{"embedding": 8, "hidden": [8], "steps": 5, "count": 3}],
    "reason-source file": [{"path": "reasons.jsonl"}],
    "reason-source llm": [{"sample": 5}],
}
CASES = [
    pytest.param(
        own.kind, {"use": own.name} | options, id=f"{own.kind}-{own.name}-{options.get('model', at)}"
    )
    for own in Registry().components
    if own.package in BUNDLED
    for at, options in enumerate(OPTIONS.get(f"{own.kind} {own.name}", [{}]))
]


def respond(prompt):
    if "Candidates:" in prompt:
        return completion(json.dumps({"ranking": [2, 1, 3], "reasons": [1]}))
    return completion("1") if "one number" in prompt else topics(prompt)


@pytest.mark.parametrize(("kind", "table"), CASES)
def test_a_bundled_component_conforms(kind, table, server, monkeypatch):
    server.respond = respond
    Path("reasons.jsonl").write_text("\n".join(map(json.dumps, taste_reasons(small_log()))))
    if (name := table["use"]) in movielens.CHECKSUMS:  # as if it had been downloaded
        (archive := Path(f"cache/downloads/{name}.zip")).parent.mkdir(parents=True)
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr(f"{name}/ratings.csv", small_log().to_csv(index=False))
        monkeypatch.setitem(movielens.CHECKSUMS, name, hashlib.md5(archive.read_bytes()).hexdigest())
    check_component(make_component(kind, table).instance, llm=server.settings)
