import sys

import attrs
import numpy as np
import pytest
import safetensors.torch
import torch
from samples import dataset, from_histories, random_model, taste_log

import cfxkit
from cfxkit import Context, InputError, SampledRanking
from cfxkit.embedding import spread
from cfxkit_recbole.compat import build_neumf
from cfxkit_recbole.neumf import NeuMF, fitting
from cfxkit_recbole.neumf.descent import Descent, Feed, Recipe
from cfxkit_recbole.neumf.network import Network
from cfxkit_recbole.stopping import best_epoch

DATA = dataset(taste_log())
SMALL = NeuMF(embedding=4, hidden=(8, 4), batch_size=256, epochs=60)


@pytest.mark.parametrize("objective", ["bce", "mse"])
@pytest.mark.parametrize("hidden", [(5,), (6, 5), (7, 6, 4)])
def test_each_stacked_copy_learns_as_recboles_module_does_under_autograd(objective, hidden):
    model, _ = random_model(DATA, objective, hidden)
    recipe = Recipe(model.objective, learning_rate=0.01, batch_size=200)
    feed = Feed(DATA.train, DATA.n_items, recipe)
    kept = np.random.default_rng(0).random((3, len(DATA.train.items))) < 0.7
    (copies,) = spread(
        lambda seeds: Descent(model.network, recipe, feed, kept, seeds).advance(12, averaged=0), [[3, 3, 4]]
    )

    for copy, rows, seed in zip(copies, kept, [3, 3, 4], strict=True):
        module = random_model(DATA, objective, hidden)[1]
        groups = [
            {"params": [p for p in module.parameters() if p.ndim > 1], "weight_decay": 0.01},
            {"params": [p for p in module.parameters() if p.ndim == 1]},
        ]
        optimiser = torch.optim.Adam(groups, lr=0.01)
        pairs = set(zip(DATA.train.users[rows], DATA.train.items[rows], strict=True))
        for _, batch in zip(range(12), feed.batches(kept, seed), strict=False):
            keep = [pair in pairs for pair in zip(batch.users, batch.items[0], strict=True)]
            items = torch.from_numpy(batch.items[:, keep] + 1)
            logits = module(torch.from_numpy(batch.users[keep] + 1).expand_as(items), items)
            targets = torch.from_numpy(batch.targets).expand(batch.items.shape)[:, keep]
            optimiser.zero_grad()
            (module.loss if objective == "bce" else torch.nn.MSELoss())(logits, targets).backward()
            optimiser.step()
        expected = Network.from_state(module.state_dict()).to_state()
        torch.testing.assert_close(copy.to_state(), expected, atol=1e-4, rtol=0)


def test_an_epoch_has_every_interaction_once_with_unseen_negatives():
    recipe = Recipe.of(SMALL, DATA)
    feed = Feed(DATA.train, DATA.n_items, recipe)
    batches = feed.batches(np.ones((1, len(DATA.train.items)), bool), 0)
    positives = []
    negatives = []
    for _, batch in zip(range(feed.steps_per_epoch), batches, strict=False):
        positives += zip(batch.users, batch.items[0], strict=True)
        negatives += [pair for items in batch.items[1:] for pair in zip(batch.users, items, strict=True)]
    assert sorted(positives) == sorted(zip(DATA.train.users, DATA.train.items, strict=True))
    assert len(negatives) == 4 * len(positives)
    assert not set(negatives) & set(positives)


def test_it_learns_tastes_that_popularity_misses():
    data = dataset(taste_log(users=240))
    model = NeuMF().fit(Context(data))
    task = SampledRanking(data.test, [data.train, data.validation], data.n_items, 0)
    popular = task.measure(lambda users, items: data.popularity[items])["ndcg@10"].mean()
    assert task.measure(model.score_items)["ndcg@10"].mean() > 1.5 * popular


def test_it_learns_ratings():
    data = dataset(taste_log(users=240))
    predicted = (
        NeuMF(objective="mse").fit(Context(data)).score_items(data.test.users, data.test.items[:, None])
    )
    assert np.square(predicted[:, 0] - data.test.ratings).mean() < 0.6 * data.test.ratings.var()


def test_early_stopping_returns_the_best_epoch():
    qualities = [1, 3, 2, 4, 3, 3, 9]
    epochs = ((10_000 * epoch, epoch) for epoch in range(len(qualities)))
    assert best_epoch(epochs, qualities.__getitem__, patience=2, least_steps=0) == (4, 3)


def test_without_a_validation_split_the_final_model_sees_every_row(monkeypatch):
    data = dataset(taste_log(), split="none")
    rows = []
    train_epochs = fitting.train_epochs
    monkeypatch.setattr(
        fitting, "train_epochs", lambda *args: rows.append(len(args[3].items)) or train_epochs(*args)
    )
    attrs.evolve(SMALL, epochs=3).fit(Context(data))
    assert rows == [len(data.train.items) - data.n_users, len(data.train.items)]


def test_the_seed_alone_decides_the_model_and_torch_is_left_as_it_was():
    options = attrs.evolve(SMALL, epochs=3)
    threads = torch.get_num_threads()
    state = torch.get_rng_state()
    first = options.fit(Context(DATA, seed=1)).score(np.arange(9))
    assert torch.equal(torch.get_rng_state(), state)
    assert (torch.get_num_threads(), torch.is_grad_enabled()) == (threads, True)
    assert torch.tensor(1e-40) * 1 > 0
    torch.set_num_threads(1)
    try:
        np.testing.assert_array_equal(options.fit(Context(DATA, seed=1)).score(np.arange(9)), first)
    finally:
        torch.set_num_threads(threads)
    assert not np.allclose(options.fit(Context(DATA, seed=2)).score(np.arange(9)), first)


@pytest.mark.parametrize("histories", [{"a": "x"}, {"a": "xy", "b": "xy"}, {"a": "xyz", "b": "x"}])
def test_logs_with_little_or_nothing_to_learn_still_give_scores(histories):
    data = from_histories(histories)
    assert np.isfinite(attrs.evolve(SMALL, epochs=2).fit(Context(data)).score(np.arange(data.n_users))).all()


def test_divergence_is_reported():
    frame = taste_log().assign(rating=lambda frame: frame.rating * 1e36)
    with pytest.raises(InputError, match="diverged"):
        attrs.evolve(SMALL, objective="mse", learning_rate=1e30).fit(Context(dataset(frame)))


def test_a_saved_model_loads_into_recboles_module_and_back(tmp_path):
    model, _ = random_model(DATA)
    model.save(tmp_path)
    module = build_neumf(DATA.n_users, DATA.n_items, 3, (6, 5), seed=9)
    module.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    expected = module(torch.full([DATA.n_items], 8), torch.arange(DATA.n_items) + 1).detach()
    np.testing.assert_allclose(model.score(np.array([7]))[0], expected, atol=1e-5)
    np.testing.assert_array_equal(
        model.options.load(tmp_path, DATA).score(np.arange(9)), model.score(np.arange(9))
    )


def test_weights_are_matched_to_the_data_by_id(tmp_path):
    model, _ = random_model(DATA)
    model.save(tmp_path)
    part = from_histories({"u7": ["i30", "i2"], "u41": ["i9"]})
    users = [DATA.user_ids.index(name) for name in part.user_ids]
    items = list(map(DATA.item_ids.index, part.item_ids))
    expected = model.score(np.array(users))[:, items]
    np.testing.assert_allclose(model.options.load(tmp_path, part).score(np.arange(2)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "data", "message"),
    [
        ({"embedding": 4}, DATA, "does not match recommender.embedding"),
        ({"hidden": (6,)}, DATA, "does not match"),
        ({"objective": "mse"}, DATA, 'trained with objective = "bce"'),
        ({"weight_decay": 0.5}, DATA, "trained with weight_decay = 0.01"),
        ({}, from_histories({"stranger": ["i1"]}), "never saw 1 of the data's users, such as 'stranger'"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, change, data, message):
    model, _ = random_model(DATA)
    model.save(tmp_path)
    with pytest.raises(InputError, match=message):
        attrs.evolve(model.options, weights=tmp_path / "model.safetensors", **change).plan(data)


def test_a_pickle_is_refused(tmp_path):
    torch.save({"a": torch.ones(1)}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="not a readable safetensors file"):
        NeuMF(weights=tmp_path / "model.pt").plan(DATA)


def test_squared_error_needs_ratings():
    with pytest.raises(InputError, match="needs ratings"):
        NeuMF(objective="mse").plan(from_histories({"a": "xy"}))


def test_building_recboles_module_leaves_numpy_and_ray_alone():
    assert type(build_neumf(2, 2, 2, (2,), 0)).__module__ == "recbole.model.general_recommender.neumf"
    assert "ray" not in sys.modules
    assert np.__version__.startswith("1.") or not hasattr(np, "float_")


def test_items_that_only_the_weights_know_can_be_recommended(pipeline):
    pipeline["data"]["split"] = "none"
    first = cfxkit.run(pipeline)
    wanted = first.explanations[0]
    log = pipeline["data"]["interactions"]
    settings = first.manifest["config"]["recommender"]
    weights = {
        "recommender.weights": str(first.folder / "model.safetensors"),
        "recommender.weight_decay": NeuMF(negatives=settings["negatives"]).decay_for(
            dataset(log, split="none")
        ),
    }
    again = cfxkit.run(pipeline, interactions=log[log["item"] != wanted.recommended], overrides=weights)
    assert (again.explanations[0].user, again.explanations[0].recommended) == (
        wanted.user,
        wanted.recommended,
    )
