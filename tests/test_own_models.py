"""Wrapped models, the other embedding losses, and questions about one user."""

import numpy as np
import pandas as pd
import pytest
import torch
from implicit.cpu.als import AlternatingLeastSquares
from manual import blocks
from samples import dataset, fitted, random_model, retrained, taste_items, taste_log
from scipy import sparse
from test_compatibility import Dot, by_taste, recbole

import cfxkit
from cfxkit import InputError, Questions
from cfxkit.embedding import Confidence, DotProduct, Pairwise
from cfxkit.embedding.user_loss import UserLoss
from cfxkit_als.als import Als
from cfxkit_linear.recommenders import Ease
from cfxkit_recbole.zoo.recommender import RecBole

DATA = dataset(taste_log())
ITEMS = [f"i{item}" for item in range(45)]
USERS = np.arange(6)


@pytest.mark.parametrize("objective", ["bce", "mse"])
def test_a_wrapped_module_has_the_influence_and_refit_of_the_closed_form(objective):
    reference, module = random_model(DATA, objective)
    ids = [None, *DATA.user_ids], [None, *DATA.item_ids]
    wrapped = cfxkit.from_torch(module, *ids, objective=objective, negatives=2, weight_decay=0.01).model(DATA)
    items, removed = np.tile([3, 9], (6, 1)), [DATA.train.of(user)[:2] for user in USERS]
    for mine, expected in zip(
        wrapped.influence(USERS, items), reference.influence(USERS, items), strict=True
    ):
        np.testing.assert_allclose(mine, expected, atol=1e-4)
    np.testing.assert_allclose(
        *(model.refit(USERS, removed).score(USERS) for model in (wrapped, reference)), atol=1e-2
    )


@pytest.mark.parametrize("objective", [Pairwise(0.001), Confidence(0.5, 3.0)])
def test_a_loss_s_expansion_is_autograd_s(objective):
    module, history = Dot(), DATA.train.of(0)
    scorer, unseen = (
        DotProduct(module.users.detach(), module.items.detach()),
        np.setdiff1d(range(45), history),
    )

    def total(vector, kept):
        scores = scorer.item_vectors @ vector
        if isinstance(objective, Pairwise):
            return kept @ torch.nn.functional.softplus(scores[unseen] - scores[history, None]).mean(1)
        return (
            scores[unseen].square().sum()
            + kept @ (3 * (scores[history] - 1) ** 2)
            + (1 - kept) @ scores[history] ** 2
        )

    vector, kept = scorer.user_vectors[0], torch.ones(len(history))
    kept[1] = 0
    loss = UserLoss.of(scorer, objective, DATA, np.array([0]))
    expansion, close = loss.expand(vector[None], kept[None]), {"rtol": 1e-4, "atol": 1e-3}
    by_interaction = torch.func.jacrev(torch.func.grad(total), 1)(vector, kept)
    np.testing.assert_allclose(expansion.gradients[0], by_interaction, **close)
    np.testing.assert_allclose(
        expansion.gradient(kept[None])[0, :, 0], torch.func.grad(total)(vector, kept), **close
    )
    np.testing.assert_allclose(expansion.curvature[0], torch.func.hessian(total)(vector, kept), **close)
    np.testing.assert_allclose(
        loss.value(vector[None], kept[None]), total(vector, kept) + loss.prior / 2 * vector @ vector, **close
    )


def test_an_als_refit_is_the_library_s_recalculated_user():
    model = fitted(Als(factors=5, regularization=0.7, alpha=4), DATA)[0]
    library = AlternatingLeastSquares(5, 0.7, 4)
    library.item_factors = model.scorer.item_vectors.numpy()
    edited = DATA.without_rows(DATA.train.offsets[USERS]).train.matrix(45)
    expected = library.recalculate_user(USERS, sparse.csr_matrix(edited[USERS])) @ library.item_factors.T
    refitted = model.refit(USERS, [DATA.train.of(user)[:1] for user in USERS])
    np.testing.assert_allclose(refitted.score(USERS), expected, atol=1e-4)


@pytest.mark.parametrize(
    "recommender",
    [
        Als(factors=5, regularization=1),
        *(RecBole(**recbole(name, 20)) for name in ("BPR", "LightGCN", "SimpleX")),
    ],
    ids=["als", "BPR", "LightGCN", "SimpleX"],
)
def test_influence_foretells_what_retraining_does(recommender):
    model, users = fitted(recommender, DATA)[0], np.arange(0, 60, 3)
    items = np.tile(np.arange(45), (len(users), 1))
    foretold = np.array([influence[:, :3].sum(1) for influence in model.influence(users, items)])
    rows = (DATA.train.offsets[users, None] + np.arange(3)).ravel()
    plans = [cfxkit.Retraining(0, rows[:0]), cfxkit.Retraining(0, rows)]
    whole, edited = retrained(model, plans, 30)
    assert np.corrcoef(foretold.ravel(), (whole.score(users) - edited.score(users)).ravel())[0, 1] > 0.3


def test_a_changed_function_is_never_served_from_the_cache(pipeline):
    pipeline["methods"] = {"m": {"generator": "verified"}}
    boost = np.zeros(45)
    pipeline["recommender"] = cfxkit.from_function(
        lambda histories: by_taste(histories)[:, ::-1] + boost, ITEMS[::-1]
    )
    first = cfxkit.run(pipeline)
    assert all(row.holds for row in first.explanations if row.removed)
    assert first.metric("m", "found_rate").value > 0.8
    boost[0] = 99
    second = cfxkit.run(pipeline)
    assert sum(row.recommended == "i44" for row in second.explanations) > 40
    assert cfxkit.open_run(first.folder).explanations == first.explanations
    with pytest.raises(InputError, match="Pass the run's recommender again"):
        Questions(second)
    assert Questions(second, recommender=pipeline["recommender"]).recommend(["i0"], 1).items == ["i44"]


class WithFeatures(Dot):
    def forward(self, users, items):
        return super().forward(users, items) + items.sin()


@pytest.mark.parametrize(
    ("recommender", "message"),
    [
        (cfxkit.from_function(by_taste, ITEMS[:40]), "5 of the data's items are not among the model's"),
        (cfxkit.from_function(by_taste, [*ITEMS, "i0"]), "twice"),
        (cfxkit.from_function(lambda histories: by_taste(histories).T, ITEMS), r"gave shape \(45, 1\)"),
        (cfxkit.from_function(lambda histories: by_taste(histories) * np.nan, ITEMS), "must be finite"),
        (cfxkit.from_torch(Dot(), [None, *DATA.user_ids], ITEMS, objective="bce"), "must have 61 rows"),
        (cfxkit.from_torch(WithFeatures(), DATA.user_ids, ITEMS, objective="bce"), "depend on more"),
    ],
)
def test_a_wrapper_that_does_not_fit_says_why(pipeline, recommender, message):
    with pytest.raises(InputError, match=message):
        cfxkit.run(pipeline | {"recommender": recommender})


@pytest.fixture
def ask(pipeline):
    pipeline["methods"] = {"m": {"generator": {"use": "top-popular", "size": 1}}}
    return lambda recommender: Questions(
        cfxkit.run(pipeline | {"recommender": recommender}, items=taste_items()).folder,
        generator={"use": "verified", "budget": 0},
    )


def test_questions_on_a_what_if_model_are_exact(ask):
    questions, weights = ask({"use": "ease", "l2": 10}), Ease(10).weights(DATA.train, 45)
    history = [DATA.item_ids[item] for item in DATA.train.of(DATA.user_index["u4"])]

    def ranking(without=()):
        scores = weights[[DATA.item_index[item] for item in history if item not in without]].sum(0)
        return [item for item in np.array(DATA.item_ids)[np.argsort(-scores)] if item not in history]

    listed = questions.recommend("u4")
    assert (listed.items, listed.evidence, listed) == (ranking()[:10], "exact", questions.recommend(history))
    assert questions.what_if("u4", history[:3], 5).items == ranking(history[:3])[:5]

    third = questions.why("u4", listed.items[2])
    now = ranking(third.removed)
    assert now.index(third.replacement) < now.index(listed.items[2])
    assert third.replacement not in listed.items[:3]
    assert "is number 3 in your list" in third.text
    assert "would rank above it" in third.text

    missing = questions.why_not(history, listed.items[6])
    now = ranking(missing.removed)
    assert missing.replacement == listed.items[6]
    assert now.index(listed.items[6]) < now.index(listed.items[0])
    assert ranking(questions.why("u4").removed)[0] == questions.why("u4").replacement

    for question, message in [
        (lambda: questions.why("U4"), "Did you mean 'u4'"),
        (lambda: questions.why("u4", "i999"), "Unknown item"),
        (lambda: questions.why("u4", history[0]), "never recommended"),
        (lambda: questions.why_not("u4", listed.items[0]), "already"),
        (lambda: questions.what_if("u4", listed.items[0]), "not in this user's training history"),
        (lambda: questions.recommend([]), "at least one"),
    ]:
        with pytest.raises(InputError, match=message):
            question()


@pytest.mark.parametrize(
    "recommender",
    [{"use": "als", "factors": 3, "regularization": 1}, {"use": "neumf", "embedding": 4, "epochs": 20}],
)
def test_questions_on_an_embedding_model_are_refits(ask, recommender):
    questions, pirates, cooks = ask(recommender), ["i0", "i3", "i6", "i9", "i12"], ["i1", "i4", "i7"]
    new = questions.recommend(pirates, 3)
    assert (new.evidence, [int(item[1:]) % 3 for item in new.items]) == ("refit", [0, 0, 0])
    assert int(questions.what_if(pirates + cooks, pirates, 1).items[0][1:]) % 3 == 1
    assert questions.what_if("u4", []).items == questions.recommend("u4").items
    answers = [questions.why(who) for who in ("u1", "u2", "u3", pirates + cooks)]
    assert {row.evidence for row in answers if row.removed} == {"refit"}


def test_a_model_says_which_questions_it_cannot_answer(ask):
    pooled, plain = (ask({"use": "recbole", **recbole(name)}) for name in ("SimpleX", "SpectralCF"))
    assert pooled.what_if("u0", DATA.item_ids[DATA.train.of(0)[0]]).evidence == "estimated"
    with pytest.raises(InputError, match="not trained on"):
        pooled.recommend(["i0"])
    with pytest.raises(InputError, match="needs refit"):
        plain.why("u0")


def test_the_manual_s_code_runs():
    code = [text for language, _, text in blocks("docs/models.md") if language == "python"]
    weights = pd.DataFrame(Ease(10).weights(DATA.train, 45), DATA.item_ids, DATA.item_ids)
    given = {"cfxkit": cfxkit, "log": taste_log(), "weights": weights, "module": Dot()}
    given |= {"user_ids": DATA.user_ids, "item_ids": ITEMS}
    for block, evidence in zip(code, ("exact", "refit"), strict=True):
        exec(block, given)
        assert {row.evidence for row in given["run"].explanations if row.holds} == {evidence}
