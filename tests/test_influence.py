"""The closed forms against autograd through RecBole's own module."""

import numpy as np
import pytest
import torch
from samples import as_function_of, dataset, random_model, taste_log
from torch.nn.functional import binary_cross_entropy_with_logits

DATA = dataset(taste_log(users=12, items=18), split="none")
USERS = np.arange(DATA.n_users)
TARGETS = np.array([np.setdiff1d(np.arange(DATA.n_items), DATA.train.of(user))[:3] for user in USERS])
DEPTHS = [(5,), (6, 5), (7, 6, 4)]


def squared_error_by_autograd(module, user, item, decay=0.01):
    rows = DATA.train.users == user, DATA.train.items == item
    n = rows[0].sum() + rows[1].sum()
    influence = 0
    for side, index, side_rows in (("user", user, rows[0]), ("item", item, rows[1])):
        logits, vector = as_function_of(
            module, side, index, DATA.train.users[side_rows], DATA.train.items[side_rows]
        )
        ratings = torch.from_numpy(DATA.train.ratings[side_rows])

        def losses(vector, logits=logits, ratings=ratings):
            return (logits(vector) - ratings) ** 2

        hessian = torch.autograd.functional.hessian(lambda vector: losses(vector).sum() / n, vector)
        target = torch.autograd.functional.jacobian(
            as_function_of(module, side, index, user, item)[0], vector
        )
        v = torch.linalg.solve(hessian + (decay + 1e-6) * torch.eye(len(vector)), target)
        row_gradients = torch.autograd.functional.jacobian(losses, vector) if side == "user" else 0
        influence = influence - (row_gradients + decay * vector) @ v / n
    return influence


def cross_entropy_by_autograd(module, user, targets, decay=0.01, negatives=2):
    history = DATA.train.of(user)
    unseen = np.setdiff1d(np.arange(DATA.n_items), history)
    logits, vector = as_function_of(module, "user", user, user, np.arange(DATA.n_items))

    def losses(vector):
        """Each positive's loss with that of its expected negatives."""
        seen = logits(vector)[history]
        others = logits(vector)[unseen]
        positive = binary_cross_entropy_with_logits(seen, torch.ones_like(seen), reduction="none")
        return positive + negatives * binary_cross_entropy_with_logits(others, torch.zeros_like(others))

    prior = len(DATA.train.items) * (1 + negatives) * decay
    hessian = torch.autograd.functional.hessian(lambda v: losses(v).sum() + prior / 2 * v @ v, vector)
    steps = torch.linalg.solve(hessian, torch.autograd.functional.jacobian(losses, vector).T)
    return -torch.autograd.functional.jacobian(logits, vector)[targets] @ steps


@pytest.mark.parametrize("hidden", DEPTHS)
def test_scores_are_those_of_recboles_module(hidden):
    model, module = random_model(DATA, hidden=hidden)
    pairs = torch.meshgrid(torch.arange(DATA.n_users) + 1, torch.arange(DATA.n_items) + 1, indexing="ij")
    expected = module(*pairs).detach().numpy()
    np.testing.assert_allclose(model.score(USERS), expected, atol=1e-5)
    np.testing.assert_allclose(
        model.score_items(USERS, TARGETS), expected[USERS[:, None], TARGETS], atol=1e-5
    )


@pytest.mark.parametrize("hidden", DEPTHS)
def test_squared_error_influence_matches_autograd(hidden):
    model, module = random_model(DATA, "mse", hidden)
    for user, found in zip(USERS[:5], model.influence(USERS, TARGETS), strict=False):
        expected = [squared_error_by_autograd(module.double(), user, item) for item in TARGETS[user]]
        np.testing.assert_allclose(found, torch.stack(expected), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("hidden", DEPTHS)
def test_cross_entropy_influence_matches_autograd(hidden):
    model, module = random_model(DATA, "bce", hidden)
    for user, found in zip(USERS[:5], model.influence(USERS, TARGETS), strict=False):
        expected = cross_entropy_by_autograd(module.double(), user, TARGETS[user])
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("objective", ["mse", "bce"])
def test_a_user_gets_the_same_numbers_alone_as_in_a_batch(objective):
    model, _ = random_model(DATA, objective)
    scores = model.score(USERS)
    influences = model.influence(USERS, TARGETS)
    removed = [DATA.train.of(user)[:1] for user in USERS]
    refitted = model.refit(USERS, removed).score(USERS)
    for user in USERS:
        np.testing.assert_array_equal(model.score(USERS[[user]])[0], scores[user])
        alone = model.refit(USERS[[user]], [removed[user]]).score(USERS[[user]])
        np.testing.assert_allclose(alone[0], refitted[user], atol=1e-5)
        np.testing.assert_allclose(
            model.influence(USERS[[user]], TARGETS[[user]])[0], influences[user], atol=1e-12
        )
