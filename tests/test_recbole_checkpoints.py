"""Checkpoints that RecBole itself wrote."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from samples import taste_log

import cfxkit
from cfxkit_recbole.zoo.checkpoint import read_checkpoint

LOG = taste_log(150, 60).sample(frac=1, random_state=0)
TRAINING = {"epochs": 8, "learning_rate": 0.01, "train_batch_size": 256}
ALL_COLUMNS = {"inter": ["user_id", "item_id", "rating", "timestamp"]}
SEQUENTIAL = {
    "load_col": ALL_COLUMNS,
    "train_neg_sample_args": None,
    "hidden_size": 16,
    "MAX_ITEM_LIST_LENGTH": 15,
}
FILTERED = {
    "load_col": ALL_COLUMNS | {"item": ["item_id"]},
    "val_interval": {"rating": "[2,inf)"},
    "user_inter_num_interval": "[7,inf)",
    "eval_args": {"order": "TO", "split": {"RS": [6, 2, 2]}},
    "seed": 7,
}
CASES = {
    **{name: (name, TRAINING) for name in ("BPR", "LightGCN", "NeuMF", "EASE")},
    "SimpleX": ("SimpleX", TRAINING | {"history_len": 6}),
    "MultiVAE": ("MultiVAE", TRAINING | {"epochs": 30, "mlp_hidden_size": [32]}),
    "SASRec": ("SASRec", TRAINING | SEQUENTIAL),
    "filtered": ("BPR", TRAINING | FILTERED),
    "one-epoch": ("BPR", {"epochs": 1, "train_batch_size": 64}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recbole")
    (folder / "log").mkdir()
    header = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
    LOG.to_csv(folder / "log" / "log.inter", sep="\t", index=False, header=header)
    items = pd.DataFrame({"item_id:token": [f"i{item}" for item in range(3, 60)], "title:token": "A title"})
    items.to_csv(folder / "log" / "log.item", sep="\t", index=False)
    script = Path(__file__).with_name("recbole_reference.py")
    done = subprocess.run(
        [sys.executable, script, json.dumps(CASES)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return folder


def run(checkpoint, interactions, **data):
    pipeline = {
        "data": {"interactions": interactions, **data},
        "recommender": {"use": "recbole", "checkpoint": checkpoint},
        "methods": {"m": {"generator": {"use": "top-popular", "size": 1}}},
    }
    return cfxkit.run(pipeline)


@pytest.mark.parametrize("case", CASES)
def test_the_top_ten_is_recbole_s_even_once_the_checkpoint_is_gone(folder, case):
    copy = shutil.copy(folder / f"{case}.pth", "copy.pth")
    finished = run(copy, folder / "log", split="given")
    Path(copy).unlink()
    questions = cfxkit.Questions(finished.folder)
    expected = json.loads((folder / f"{case}.json").read_text())
    assert len(expected) > 50
    assert {user: questions.recommend(user).items for user in expected} == expected


@pytest.mark.parametrize("case", ["BPR", "LightGCN", "SASRec"])
def test_by_default_nobody_is_recommended_what_the_checkpoint_held_out(folder, case):
    questions = cfxkit.Questions(run(folder / f"{case}.pth", folder / "log"))
    had = LOG.groupby("user")["item"].agg(set)
    recboles = json.loads((folder / f"{case}.json").read_text())
    assert any(had[user].intersection(items) for user, items in recboles.items())
    assert not any(had[user].intersection(questions.recommend(user).items) for user in recboles)


def test_any_form_of_the_same_log_will_do_and_the_split_can_be_dropped(folder):
    first, again = (run(folder / "BPR.pth", source) for source in (folder / "log", LOG))
    assert [row.recommended for row in first.explanations] == [row.recommended for row in again.explanations]
    assert run(folder / "BPR.pth", LOG, split="none").manifest["data"]["train"] == len(LOG)
    assert "checkpoint's own filters" in str(run(folder / "filtered.pth", folder / "log").manifest["dropped"])


@pytest.mark.parametrize("case", ["BPR", "MultiVAE", "EASE", "SASRec"])
@pytest.mark.parametrize(
    "log",
    [LOG[LOG["item"] != "i5"], LOG.sort_values(["user", "timestamp"]), LOG[::-1], taste_log(150, 60, seed=1)],
    ids=["fewer items", "sorted", "reversed", "another log"],
)
def test_a_checkpoint_of_other_data_is_refused(folder, case, log):
    with pytest.raises(cfxkit.InputError, match="does not match the data"):
        run(folder / f"{case}.pth", log)


class Foreign:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("place", ["config", "optimizer"])
def test_a_foreign_object_is_refused_and_not_run(place):
    torch.save({"state_dict": {}, place: Foreign()}, "bad.pth", pickle_protocol=4)
    with pytest.raises(cfxkit.InputError, match=r"foreign object, \w+\.mkdir"):
        run("bad.pth", LOG)
    assert not Path("ran").exists()


def test_files_that_are_no_checkpoints(folder):
    torch.save(torch.nn.Linear(2, 2).state_dict(), "bare.pth")
    Path("cut.pth").write_bytes((folder / "BPR.pth").read_bytes()[:5000])
    for name, message in (("bare.pth", "from_torch"), ("cut.pth", "cannot be opened")):
        with pytest.raises(cfxkit.InputError, match=message):
            run(name, LOG)
    with pytest.raises(cfxkit.InputError, match="brings its own filters"):
        run(folder / "BPR.pth", LOG, k_core=2)


def test_a_checkpoint_from_a_gpu_opens(folder):
    with zipfile.ZipFile(folder / "BPR.pth") as source, zipfile.ZipFile("gpu.pth", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("data.pkl"):
                assert b"\x8c\x03cpu" in content
                # Without its frames, whose lengths would no longer be right.
                content = content[:2] + content[11:].replace(b"\x8c\x03cpu", b"\x8c\x06cuda:0")
            target.writestr(name, content)
    weights = read_checkpoint(Path("gpu.pth")).weights["user_embedding.weight"]
    np.testing.assert_array_equal(
        weights, read_checkpoint(folder / "BPR.pth").weights["user_embedding.weight"]
    )
