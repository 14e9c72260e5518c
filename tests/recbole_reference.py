"""Run as a script: RecBole itself trains models, saves checkpoints and writes down its top tens.

It has a process of its own because it needs global patches that cfxkit must do without.
"""

import json
import sys
from pathlib import Path

import numpy as np
import scipy.sparse
import torch

np.float_ = np.float64
np.complex_ = np.complex128
np.unicode_ = np.str_
scipy.sparse.dok_matrix._update = lambda matrix, new: matrix._dict.update(new)


def main(folder, cases):
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model, get_trainer, init_seed
    from recbole.utils.case_study import full_sort_scores

    for case, (name, changes) in cases.items():
        common = {
            "data_path": str(folder),
            "checkpoint_dir": str(folder),
            "use_gpu": False,
            "show_progress": False,
        }
        config = Config(name, "log", config_dict=common | changes)
        init_seed(config["seed"], True)
        dataset = create_dataset(config)
        train, valid, _ = data_preparation(config, dataset)

        def build():
            init_seed(config["seed"], True)  # noqa: B023
            return get_model(name)(config, train._dataset)  # noqa: B023

        trainer = get_trainer(config["MODEL_TYPE"], name)(config, build())
        trainer.saved_model_file = folder / f"{case}.pth"
        trainer.fit(train, verbose=False)
        model = build()
        saved = torch.load(trainer.saved_model_file, weights_only=False)
        model.load_state_dict(saved["state_dict"])
        model.load_other_parameter(saved["other_parameter"])
        tops = {}
        for user in valid.dataset.inter_feat["user_id"].unique().tolist():
            scores = full_sort_scores([user], model, valid)[0]
            if valid.is_sequential:  # RecBole lets these recommend what the user has
                rows = valid.dataset.inter_feat["user_id"] == user
                scores[valid.dataset.inter_feat["item_id_list"][rows][0]] = -np.inf
            tops[dataset.id2token("user_id", user)] = dataset.id2token(
                "item_id", scores.topk(10).indices
            ).tolist()
        (folder / f"{case}.json").write_text(json.dumps(tops))


if __name__ == "__main__":
    main(Path.cwd(), json.loads(sys.argv.pop()))
