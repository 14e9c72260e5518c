"""The refit to the expected loss that ends NeuMF's training and retraining."""

import attrs
import numpy as np
import pytest
import safetensors.numpy
import torch
from samples import dataset, from_histories, odd_log, random_model, taste_log
from test_devices import OneDevice
from torch.nn.functional import softplus

from cfxkit import MODEL_FILE, Context, Retraining
from cfxkit_recbole import stopping
from cfxkit_recbole.neumf import NeuMF, refitting
from cfxkit_recbole.neumf.refitting import ExpectedLoss
from cfxkit_recbole.stopping import Training, train_until_no_gain

DATA = dataset(odd_log(), split="none")
KEPT = np.random.default_rng(0).random(len(DATA.train.items)) < 0.8
NO_ROWS = np.empty(0, np.int64)


def expected_loss(module, network, decay=0.01, negatives=2):
    """By RecBole's module, one user at a time."""
    module.load_state_dict(network.to_state())
    total = 0
    epoch_rows = 0
    for user in range(DATA.n_users):
        history = DATA.train.of(user)
        unseen = np.setdiff1d(np.arange(DATA.n_items), history)
        positives = history[KEPT[DATA.train.users == user]]
        if len(unseen):
            logits = module(torch.full([DATA.n_items], user + 1), torch.arange(DATA.n_items) + 1)
            total += softplus(-logits[positives]).sum()
            total += negatives * len(positives) * softplus(logits[unseen]).mean()
            epoch_rows += (1 + negatives) * len(positives)
    squares = sum(weights.square().sum() for weights in module.parameters() if weights.ndim > 1)
    return total + epoch_rows * decay / 2 * squares


def largest_gmf_gradient(module, network):
    tables = [module.user_mf_embedding.weight, module.item_mf_embedding.weight]
    gradients = torch.autograd.grad(expected_loss(module, network, decay=1e-3), tables)
    return max(float(gradient.abs().max()) for gradient in gradients)


def test_refits_settle_where_autograd_finds_no_gradient(monkeypatch):
    monkeypatch.setattr(refitting, "_USERS_PER_BLOCK", 25)
    model, module = random_model(DATA)
    network = attrs.evolve(model.network, gmf=torch.tensor([3.0, -3.0, 2.0]))
    assert largest_gmf_gradient(module, network) > 10
    loss = ExpectedLoss(DATA, attrs.evolve(model.objective, decay=1e-3), KEPT)
    for _ in range(150):
        network = loss.refit(network)
    assert network.user_vectors[:, :3].abs().mean() > 0.05
    assert largest_gmf_gradient(module, network) < 0.1


@pytest.mark.parametrize("decay", [0, 1e-6])
def test_every_refit_lowers_the_loss_even_from_saturated_logits(decay):
    model, module = random_model(DATA)
    network = attrs.evolve(model.network, gmf=torch.tensor([30.0, -30.0, 0.0]))
    loss = ExpectedLoss(DATA, attrs.evolve(model.objective, decay=decay), KEPT)
    values = []
    for _ in range(5):
        values.append(expected_loss(module, network, decay).item())
        network = loss.refit(network)
    assert (np.diff(values) < 0).all()


def test_a_refit_stays_on_the_device_and_ends_on_the_cpu():
    model, _ = random_model(DATA)
    with OneDevice() as traced:
        network = ExpectedLoss(DATA, model.objective, KEPT, "meta").refit(model.network)
    assert traced.calls
    assert {tensor.device.type for tensor in network.to_state().values()} == {"cpu"}


def test_the_refit_takes_most_of_the_noise_out_of_retraining(monkeypatch):
    # Validation on so few users is too noisy to decide.
    monkeypatch.setattr(stopping, "_TOLERATED_LOSS", 1)
    data = dataset(taste_log(users=240))
    model = NeuMF(weight_decay=5e-5, epochs=8).fit(Context(data))
    assert model.refitted

    def noise(model):
        plans = [Retraining(seed, NO_ROWS) for seed in (1, 2)]
        copies = map(model.with_weights, model.retrained_weights(plans, 200, True), plans)
        first, second = (copy.score(np.arange(data.n_users)) for copy in copies)
        return np.abs(first - second).mean()

    assert noise(model) < 0.6 * noise(attrs.evolve(model, refitted=False))


def test_each_retraining_is_refitted_without_its_own_rows():
    model, _ = random_model(DATA)
    plans = [Retraining(1, NO_ROWS), Retraining(1, np.flatnonzero(~KEPT))]
    plain = model.with_weights(model.retrained_weights(plans, 3, True)[1], plans[1]).scorer
    weights = attrs.evolve(model, refitted=True).retrained_weights(plans, 3, True)[1]
    expected = ExpectedLoss(DATA, model.objective, KEPT).refit(plain)
    torch.testing.assert_close(weights, expected.to_arrays())


@pytest.mark.parametrize("refitted", [False, True])
def test_a_saved_model_remembers_how_its_training_ended(tmp_path, refitted):
    model = attrs.evolve(random_model(DATA)[0], refitted=refitted)
    model.save(tmp_path)
    assert model.options.load(tmp_path, DATA).refitted == refitted


def test_weights_that_do_not_say_how_training_ended_had_no_refit(tmp_path):
    model = attrs.evolve(random_model(DATA)[0], refitted=True)
    model.save(tmp_path)
    with safetensors.safe_open(tmp_path / MODEL_FILE, "numpy") as file:
        metadata = {name: file.metadata()[name] for name in ("user_ids", "item_ids", "loss")}
    safetensors.numpy.save_file(model.network.to_arrays(), tmp_path / "other.safetensors", metadata)
    loaded = attrs.evolve(model.options, weights=tmp_path / "other.safetensors").fit(Context(DATA))
    assert not loaded.refitted
    np.testing.assert_array_equal(loaded.score(np.arange(9)), model.score(np.arange(9)))


@pytest.mark.parametrize("split", ["none", "leave-last"])
@pytest.mark.parametrize(("finished", "expected"), [(120, 120), (99, 99), (90, 100)])
def test_the_finishing_step_is_left_out_where_validation_shows_harm(split, finished, expected):
    def start(data):
        quality = float if len(data.validation.items) else None
        return Training(enumerate([80, 100, 70, 60]), quality, finish=lambda state: finished)

    data = dataset(taste_log(), split=split)
    assert train_until_no_gain(start, data, patience=1, least_steps=0) == expected


def test_the_refit_is_only_for_logs_on_which_it_costs_about_as_much_as_a_few_epochs():
    def log_with_one_item_each(users):
        return from_histories({f"u{user}": [f"i{user}"] for user in range(users)})

    # 40 users make 1,600 pairs, which is 8 for each of an epoch's 200 rows.
    assert NeuMF().can_refit(log_with_one_item_each(40))
    assert not NeuMF().can_refit(log_with_one_item_each(41))
    assert not NeuMF(embedding=32).can_refit(log_with_one_item_each(40))


@pytest.mark.parametrize("change", [{"final_refit": False}, {"patience": 0}, {"objective": "mse"}])
def test_some_options_rule_the_refit_out(monkeypatch, change):
    monkeypatch.setattr(stopping, "_TOLERATED_LOSS", 1)
    assert not NeuMF(epochs=1, **change).fit(Context(dataset(taste_log()))).refitted
