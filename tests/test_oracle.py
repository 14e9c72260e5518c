"""Agreement with the answers of the ACCENT authors' program."""

import json

import numpy as np
import pandas as pd

import cfxkit
from cfxkit_recbole.neumf import NeuMF


def test_the_oracle_pipeline_gives_the_authors_answers(shared):
    run = cfxkit.run(shared / "oracle" / "pipeline.toml")
    data = cfxkit.Dataset.load(run.folder / "data.safetensors")
    model = NeuMF(objective="mse", weight_decay=1e-3).load(run.folder, data)
    ratings = pd.read_csv(shared / "oracle" / "ratings.csv", dtype=str)
    ours = {row.user: row for row in run.explanations}
    same = 0

    for line in (shared / "oracle" / "expected.jsonl").read_text().splitlines():
        expected = json.loads(line)
        user = np.array([data.user_ids.index(expected["user"])])
        row = ours[expected["user"]]
        (top,), (scores,) = model.top_items(user, 5, cfxkit.Eligibility(data))
        assert [data.item_ids[item] for item in top] == expected["top"]
        assert row.recommended == expected["top"][0]
        np.testing.assert_allclose(scores, expected["scores"], atol=1e-4)

        history = [data.item_ids[item] for item in data.train.of(user[0])]
        file_order = [history.index(item) for item in ratings.item_id[ratings.user_id == expected["user"]]]
        influence = model.influence(user, top[None])[0][:, file_order]
        assert np.corrcoef(influence.ravel(), np.ravel(expected["influence"]))[0, 1] >= 0.998
        same += (set(row.removed), row.replacement) == (
            set(expected["removed"] or ()),
            expected["replacement"],
        )

    assert len(ours) == 452
    assert same == 25
