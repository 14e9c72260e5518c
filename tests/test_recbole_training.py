"""RecBole's models, trained here."""

import numpy as np
import pytest
import torch
from samples import dataset, from_histories, taste_log

from cfxkit import Context
from cfxkit_recbole.zoo import training
from cfxkit_recbole.zoo.families import FAMILIES
from cfxkit_recbole.zoo.recommender import RecBole
from cfxkit_recbole.zoo.settings import with_changes
from cfxkit_recbole.zoo.trained import Trained

DATA = dataset(taste_log(30))
USERS = np.arange(DATA.n_users)


class AlwaysDropping(torch.nn.Module):
    """What NGCF's `forward` does in RecBole 1.2.0: it makes a new dropout, which starts in training mode."""

    def __init__(self, model):
        super().__init__()
        self.rate = lambda: model.message_dropout

    def forward(self, embeddings):
        return torch.nn.Dropout(self.rate())(embeddings)


@pytest.fixture
def ngcf_as_in_1_2_0(monkeypatch):
    from recbole.model.general_recommender.ngcf import NGCF

    construct = NGCF.__init__

    def construct_as_then(self, config, dataset):
        construct(self, config, dataset)
        self.emb_dropout = AlwaysDropping(self)

    monkeypatch.setattr(NGCF, "__init__", construct_as_then)


def untrained(model, weights=None, **changes):
    return Trained.of(with_changes(model, changes) | {"model": model, "seed": 0}, DATA, weights)


def test_ngcf_drops_messages_only_in_training(ngcf_as_in_1_2_0):
    model = RecBole(model="NGCF", epochs=1).fit(Context(DATA))
    users, items = untrained("NGCF", model.trained.weights, message_dropout=0.0).module.forward()
    np.testing.assert_allclose(model.score(USERS), users[1:] @ items[1:].T, atol=1e-5)

    module = model.trained.module.train()
    assert not torch.equal(module.forward()[0], module.forward()[0])


@pytest.mark.parametrize("name", FAMILIES)
def test_saved_weights_give_the_same_scores_each_time(ngcf_as_in_1_2_0, tmp_path, name):
    recommender = RecBole(model=name, epochs=1, patience=0, settings={"MAX_ITEM_LIST_LENGTH": 4})
    model = recommender.fit(Context(DATA))
    model.save(tmp_path)
    np.testing.assert_array_equal(recommender.load(tmp_path, DATA).score(USERS), model.score(USERS))


def test_simplex_opens_with_the_settings_of_recbole_1_2_0():
    settings = {
        name: value for name, value in untrained("SimpleX").settings.items() if name != "dropout_prob"
    }
    assert Trained.of(settings, DATA).module.dropout.p == 0.1


def test_without_a_validation_split_a_trial_finds_the_number_of_epochs(monkeypatch):
    monkeypatch.setattr(training, "_LEAST_STEPS", 0)
    log = taste_log(30)
    options = {"model": "BPR", "settings": {"embedding_size": 8, "learning_rate": 0.05}}
    data = dataset(log, split="none")
    last = log["timestamp"] == log.groupby("user")["timestamp"].transform("max")
    held_out = dataset(log[~last], validation=log[last], split="given")
    assert held_out.item_ids == data.item_ids

    def scores(data, **stopping):
        return RecBole(**options, **stopping).fit(Context(data)).score(USERS)

    validated = scores(held_out)
    best = next(n for n in range(1, 40) if np.array_equal(scores(held_out, epochs=n, patience=0), validated))
    assert best > 1
    np.testing.assert_array_equal(scores(data), scores(data, epochs=best, patience=0))


@pytest.mark.parametrize("name", ["BPR", "LightGCN", "SimpleX", "MultiDAE", "GRU4Rec"])
@pytest.mark.parametrize(
    "histories", [{"a": "xy", "b": "yz"}, {"a": "xyz", "b": "w"}, {"a": "xyz", "b": "xy"}]
)
def test_logs_with_little_to_validate_on_still_give_scores(name, histories):
    data = from_histories(histories)
    scores = RecBole(model=name, epochs=2).fit(Context(data)).score(np.arange(2))
    assert np.isfinite(scores).all()
