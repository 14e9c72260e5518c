"""Wrote the files beside it, from a made-up log. It runs only under cfxkit 0.3.0, with that release's tests.

PYTHONPATH=CHECKOUT/tests python write.py
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import attrs
from llm_server import Server, completion, topics
from samples import taste_items, taste_log, taste_reasons

import cfxkit

HERE = Path(__file__).resolve().parent
USERS = ["u0", "u1", "u2"]
NEW_REASON = "Enjoys cooking meals"


def recbole(model, **settings):
    settings |= {"learning_rate": 0.02, "train_batch_size": 64}
    return {"use": "recbole", "model": model, "settings": settings, "epochs": 15, "patience": 0}


NEUMF = {"use": "neumf", "embedding": 3, "hidden": [4], "epochs": 15, "batch_size": 64, "patience": 0}
RECOMMENDERS = {
    "ease": {"use": "ease", "l2": 5.0},
    "itemknn": {"use": "itemknn"},
    "als": {"use": "als", "factors": 3, "regularization": 1.0},
    "neumf-bce": NEUMF,
    "neumf-mse": NEUMF | {"objective": "mse"},
    "bpr": recbole("BPR", embedding_size=4),
    "lightgcn": recbole("LightGCN", embedding_size=4),
    "multivae": recbole("MultiVAE", mlp_hidden_size=[8], latent_dimension=4),
    "gru4rec": recbole("GRU4Rec", embedding_size=4, hidden_size=4, MAX_ITEM_LIST_LENGTH=8),
}


def write_inputs():
    log = taste_log(24)
    log.to_csv(HERE / "log.csv", index=False)
    taste_items().to_csv(HERE / "items.csv", index=False)
    lines = [json.dumps(entry | {"reasons": entry["reasons"][:2]}) for entry in taste_reasons(log)]
    (HERE / "reasons.jsonl").write_text("\n".join(lines) + "\n")


def write_run(name, changes):
    """The split is left to its default, as most users of this release left it."""
    pipeline = {
        "data": {"interactions": HERE / "log.csv", "items": HERE / "items.csv"},
        "users": {"ids": USERS},
        "methods": {"accent": {"generator": "accent"}},
        "evaluate": {"retrain": {"groups": 2, "seeds": 1, "steps": 5}},
    }
    folder = HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    cfxkit.run(pipeline | changes, out=folder)
    (folder / "report.html").unlink()  # the largest file by far, and nothing reads it
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace(f"{HERE}/", ""))
    return folder


def answers_of(folder):
    questions = cfxkit.Questions(folder, generator="accent")
    answers = {}
    for user in USERS:
        why = questions.why(user)
        without = list(questions.influence(user))[-2:]
        answers[user] = {
            "recommend": scored(questions.recommend(user)),
            "without": without,
            "what_if": scored(questions.what_if(user, without)),
            "why": {"recommended": why.recommended, "removed": why.removed, "replacement": why.replacement},
        }
    return answers


def scored(recommendations):
    return dict(zip(recommendations.items, recommendations.scores, strict=True))


def respond(prompt):
    if "Rank all candidates" in prompt:
        return completion(json.dumps({"ranking": [3, 1, 4, 2, 5, 6], "reasons": [2]}))
    return topics(prompt)


def write_reasons_run():
    server = Server()
    server.respond = respond
    source = {"use": "file", "path": HERE / "reasons.jsonl"}
    selector = {"use": "causalx", "embedding": 4, "hidden": [4], "steps": 20, "count": 2}
    methods = {
        "filtered": {"filters": [{"use": "llm-profile", "shortlist": 2}], "generator": "accent"},
        "similarity": {"reasons": source, "selector": selector},
        "llm": {"reasons": source, "selector": {"use": "random", "count": 2}, "ranker": "llm"},
    }
    changes = {"recommender": RECOMMENDERS["ease"], "candidates": {"size": 6}, "llm": server.settings}
    folder = write_run("reasons", changes | {"methods": methods})
    editors = {
        "similarity": cfxkit.ReasonEditor(folder, "similarity"),
        "llm": cfxkit.ReasonEditor(folder, "llm", llm=server.settings),
    }
    edits = {
        method: {user: editor.rank(user, drop=0, add=NEW_REASON).ranking for user in USERS}
        for method, editor in editors.items()
    }
    server.stop()
    return {"added": NEW_REASON, "rankings": edits}


def main():
    write_inputs()
    models = {}
    for name, recommender in RECOMMENDERS.items():
        models[name] = answers_of(write_run(name, {"recommender": recommender}))
    comparison = cfxkit.compare([HERE / name for name in RECOMMENDERS])
    answers = {
        "models": models,
        "compared": [attrs.asdict(row) for row in comparison.metrics],
        "edited": write_reasons_run(),
    }
    (HERE / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    shutil.copy(cfxkit.cache_folder() / "llm.sqlite", HERE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CFXKIT_CACHE"] = cache
        main()
