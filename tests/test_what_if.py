"""Exact what-if: the models, `verified` and `aligned` on them, and the explainers, against brute force."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from samples import dataset, fitted, odd_log, queries, taste_log
from sklearn.linear_model import Ridge

import cfxkit
from cfxkit_explainers.lxr import Lxr
from cfxkit_explainers.simple import Cosine, LeaveOneOut
from cfxkit_explainers.surrogates import LimeRs, Shap
from cfxkit_linear.recommenders import Ease, ItemKnn
from cfxkit_recbole.zoo.recommender import RecBole
from cfxkit_verified.aligned import Aligned
from cfxkit_verified.verified import Verified

DATA = dataset(taste_log())
SEEN = DATA.train.matrix(DATA.n_items).toarray().astype(float)
RECOMMENDERS = {
    "ease": Ease(l2=10),
    "itemknn": ItemKnn(neighbours=12),
    "vae": RecBole(
        model="MultiVAE", settings={"mlp_hidden_size": [32], "learning_rate": 0.01}, epochs=60, patience=0
    ),
    "sasrec": RecBole(
        model="SASRec", settings={"hidden_size": 8, "inner_size": 8, "MAX_ITEM_LIST_LENGTH": 6}, epochs=8
    ),
}


@pytest.fixture(scope="module", params=RECOMMENDERS)
def world(request):
    return fitted(RECOMMENDERS[request.param], DATA)


def after(model, query, removed):
    scores = model.score_histories([query.history[~np.isin(query.history, removed)]])[0].astype(float)
    scores[query.history] = -np.inf
    return scores


def flips(model, query, removed):
    scores = after(model, query, removed)
    return scores.max() > scores[query.recommended] + 1e-6


def test_ease_is_each_item_s_ridge_regression_on_the_others():
    weights = Ease(l2=7).weights(DATA.train, DATA.n_items)
    for item in (0, 17, 44):
        others = np.delete(np.arange(DATA.n_items), item)
        expected = Ridge(7, fit_intercept=False).fit(SEEN[:, others], SEEN[:, item]).coef_
        np.testing.assert_allclose(weights[others, item], expected, atol=1e-6)
    assert not weights.diagonal().any()


def test_itemknn_keeps_the_largest_cosines():
    cosines = SEEN.T @ SEEN / np.sqrt(np.outer(SEEN.sum(0), SEEN.sum(0))).clip(1)
    np.fill_diagonal(cosines, 0)
    weights = ItemKnn(neighbours=5).weights(DATA.train, DATA.n_items).toarray()
    np.testing.assert_allclose(weights[weights > 0], cosines[weights > 0], atol=1e-6)
    np.testing.assert_allclose(weights.sum(1), np.sort(cosines)[:, -5:].sum(1), atol=1e-5)


def test_a_catalogue_too_big_for_ease_is_refused_with_an_alternative(pipeline):
    log = pd.DataFrame({"user": np.arange(200_000) // 20, "item": np.arange(200_000)})
    with pytest.raises(cfxkit.InputError, match=r"480 GB.*itemknn"):
        cfxkit.run(pipeline | {"recommender": "ease"}, interactions=log)


def test_what_if_and_soft_scores_agree_with_scoring(world):
    (model, context), history = world, DATA.train.of(3)
    kept = np.vstack([np.ones(len(history), bool), np.random.default_rng(0).random((9, len(history))) < 0.7])
    alone = np.vstack([model.score_histories([history[row]]) for row in kept])
    np.testing.assert_allclose(model.what_if(history, kept), alone, atol=1e-5)
    np.testing.assert_allclose(alone[0], model.score(np.array([3]))[0], atol=1e-5)
    if context.has("gradient"):
        np.testing.assert_allclose(
            context.soft_scores(torch.tensor(SEEN[3:4]).float())[0], alone[0], atol=1e-5
        )


def test_an_autoencoder_s_slopes_are_leave_one_out_or_on_a_long_history_near_it(monkeypatch):
    model = fitted(RECOMMENDERS["vae"], DATA)[0]
    history, items = np.arange(5, 45), np.arange(5)
    scores = model.score_histories([history, *(np.delete(history, at) for at in range(40))])[:, items]
    exact = (scores[:1] - scores[1:]).T
    np.testing.assert_allclose(model.slopes(history, items), exact, atol=1e-5)
    monkeypatch.setattr("cfxkit_recbole.zoo.adapters._SHORTEST_DIFFERENTIATED", 9)
    assert 0.9 < np.corrcoef(model.slopes(history, items).ravel(), exact.ravel())[0, 1] < 0.99999


def test_verified_flips_the_real_model_with_no_item_to_spare(world):
    model, context = world
    asked = queries(model, DATA)
    found = [
        (q, p.candidates[0])
        for q, p in zip(asked, Verified().generate(asked, context), strict=True)
        if p.candidates
    ]
    assert len(found) >= 0.9 * len(asked)
    for query, candidate in found:
        assert flips(model, query, candidate.removed)
        scores = after(model, query, candidate.removed)
        assert scores[candidate.replacement] == pytest.approx(scores.max(), abs=1e-6)
        assert (candidate.evidence, candidate.holds, candidate.comes_first) == ("exact", True, True)
        for fewer in itertools.combinations(candidate.removed, len(candidate.removed) - 1):
            assert not flips(model, query, fewer)


@pytest.mark.parametrize("name", ["ease", "itemknn"])
def test_on_a_linear_model_no_smaller_set_exists(name):
    model, context = fitted(RECOMMENDERS[name], DATA)
    asked = queries(model, DATA, depth=45)
    for query, proposal in zip(asked, Verified(k=45).generate(asked, context), strict=True):
        size = len(proposal.candidates[0].removed) if proposal.candidates else len(query.history) + 1
        smaller = (subset for n in range(1, size) for subset in itertools.combinations(query.history, n))
        assert not any(flips(model, query, removed) for removed in smaller)


def test_verified_keeps_to_its_options(world):
    model, context = world
    asked, protected = queries(model, DATA), ["i0", "i1", "i2", "i3"]
    wanted = DATA.item_index["i7"]
    proposals = Verified(protected=protected, replacement="i7", max_size=3).generate(asked, context)
    found = [(q, c) for q, p in zip(asked, proposals, strict=True) for c in p.candidates]
    assert found
    for query, candidate in found:
        scores = after(model, query, candidate.removed)
        assert (candidate.replacement, candidate.comes_first) == (wanted, scores.argmax() == wanted)
        assert scores[wanted] > scores[query.recommended]
        assert len(candidate.removed) <= 3
        assert not {DATA.item_ids[item] for item in candidate.removed} & set(protected)


def test_aligned_sets_flip_and_fit_better_with_only_needed_supporters(world):
    model, context = world
    asked = queries(model, DATA)
    pairs = [(q, p) for q, p in zip(asked, Verified().generate(asked, context), strict=True) if p.candidates]
    gaps = []
    for (query, proposal), choice in zip(
        pairs, Aligned().select(*zip(*pairs, strict=True), context), strict=True
    ):
        if choice is None:
            continue
        assert flips(model, query, choice.removed)
        assert choice.replacement == proposal.candidates[0].replacement
        whole = after(model, query, [])[query.recommended]
        for item in choice.removed:
            assert not flips(model, query, [other for other in choice.removed if other != item])
            assert after(model, query, [item])[query.recommended] < whole
        assert len(choice.removed) <= len(proposal.candidates[0].removed) + 1
        means = [DATA.popularity[list(claim.removed)].mean() for claim in (proposal.candidates[0], choice)]
        gaps.append(np.square(np.array(means) - DATA.history_popularity[query.user]))
    before, now = np.transpose(gaps)
    assert len(gaps) > 0.7 * len(pairs)
    assert now.mean() < before.mean()


def test_verified_pushes_the_item_out_of_the_real_model_s_top_with_no_item_to_spare(world):
    model, context = world
    asked = queries(model, DATA, users=range(12), top=2)

    def has_left(query, removed):
        scores = after(model, query, removed)
        return (scores > scores[query.recommended] + 1e-6).sum() >= 3

    pairs = zip(asked, Verified(leave_top=3).generate(asked, context), strict=True)
    found = [(query, claim.removed) for query, proposal in pairs for claim in proposal.candidates]
    assert len(found) >= 0.8 * len(asked)
    for query, removed in found:
        assert has_left(query, removed)
        assert not any(has_left(query, fewer) for fewer in itertools.combinations(removed, len(removed) - 1))


@pytest.mark.parametrize("explainer", [LeaveOneOut(), Cosine(), LimeRs(samples=50), Shap(samples=50)])
def test_an_explainer_s_set_is_the_shortest_prefix_that_flips(world, explainer):
    model, context = world
    asked = [query.protecting([query.history[0]]) for query in queries(model, DATA, users=range(12))]
    for query, proposal in zip(asked, explainer.generate(asked, context), strict=True):
        order = list(query.history[np.argsort(-np.array(proposal.importance), kind="stable")])
        order.remove(query.history[0])
        size = next((n for n in range(1, len(order) + 1) if flips(model, query, order[:n])), 0)
        assert [set(claim.removed) for claim in proposal.candidates] == ([set(order[:size])] if size else [])


def test_importance_scores_follow_their_definitions():
    model, context = fitted(RECOMMENDERS["vae"], DATA)
    (query,) = queries(model, DATA, users=[int(np.flatnonzero(DATA.train.lengths == 6)[0])])
    items = query.history.tolist()

    def value(kept):
        return after(model, query, [item for item in items if item not in kept])[query.recommended]

    shapley = [
        sum(
            (value([*others, item]) - value(others)) / (6 * math.comb(5, size))
            for size in range(6)
            for others in itertools.combinations([other for other in items if other != item], size)
        )
        for item in items
    ]
    np.testing.assert_allclose(Shap().importance([query], context)[0], shapley, atol=1e-3)
    alone = [value(items) - value([other for other in items if other != item]) for item in items]
    np.testing.assert_allclose(LeaveOneOut().importance([query], context)[0], alone, atol=1e-5)
    top = SEEN[:, query.recommended]
    cosines = top @ SEEN[:, items] / np.sqrt(top.sum() * SEEN[:, items].sum(0))
    np.testing.assert_allclose(Cosine().importance([query], context)[0], cosines, atol=1e-6)


@pytest.mark.parametrize(
    ("explainer", "least"), [(LimeRs(), 0.99), (Shap(samples=40), 0.99), (Lxr(steps=150), 0.6)]
)
def test_explainers_recover_a_linear_model_s_weights(explainer, least):
    model, context = fitted(RECOMMENDERS["ease"], DATA)
    asked = queries(model, DATA)
    scores = explainer.importance(asked, context)
    agreement = [
        np.corrcoef(values, model.weights[q.history, q.recommended])[0, 1]
        for q, values in zip(asked, scores, strict=True)
    ]
    assert np.mean(agreement) > least
    np.testing.assert_allclose(explainer.importance(asked[5:6], context)[0], scores[5], atol=1e-6)


def test_fidelity_metrics_follow_their_definitions(pipeline):
    names = [
        "pn-s",
        {"use": "pn-s", "k": 1},
        {"use": "pn-s", "whole_list": True},
        "pn-r",
        "pos",
        "neg",
        "del",
        "ins",
    ]
    pipeline |= {"recommender": {"use": "ease", "l2": 10}, "methods": {"m": {"generator": "leave-one-out"}}}
    run = cfxkit.run(pipeline | {"evaluate": {"metrics": [*names, "gini", "long-tail"], "verify": "none"}})
    model, rows, used = fitted(RECOMMENDERS["ease"], DATA)[0], [], np.zeros(DATA.n_items)
    popular = np.argsort(-DATA.item_counts, kind="stable")[:9]
    for query, row in zip(queries(model, DATA), run.explanations, strict=True):
        top, removed = query.recommended, [DATA.item_index[item] for item in row.removed]
        order = query.history[
            np.argsort(
                -np.array(LeaveOneOut().importance([query], fitted(Ease(10), DATA)[1])[0]), kind="stable"
            )
        ]
        cuts = [len(order) * tenth // 10 for tenth in range(11)]
        curves = {
            "pos": [order[:n] for n in cuts],
            "neg": [order[::-1][:n] for n in cuts],
            "ins": [order[n:] for n in cuts],
        }
        scores = {name: [after(model, query, gone) for gone in curve] for name, curve in curves.items()}
        measured = {
            f"{name}@5": np.mean([(s >= s[top]).sum() <= 5 for s in scores[name]]) for name in ("pos", "neg")
        }
        measured |= {
            name: np.mean([s[top] for s in scores[curve]]) for name, curve in (("del", "pos"), ("ins", "ins"))
        }
        if removed:
            assert (row.evidence, row.holds) == ("exact", True)
            new = np.argsort(-after(model, query, removed), kind="stable")[:5]
            fresh, gains = ~np.isin(new, query.ranking[:5]), 1 / np.log2(np.arange(2, 7))
            measured |= {
                "pn-s@5": top not in new,
                "pn-s@1": 1,
                "pn-s-list@5": fresh.mean(),
                "pn-r@5": fresh @ gains / gains.sum(),
            }
            measured["long-tail"] = 1 - np.isin(removed, popular).mean()
            used[removed] += 1
        rows.append(measured)
    expected = pd.DataFrame(rows).astype(float).mean().to_dict()
    expected["gini"] = np.abs(used[:, None] - used).mean() / (2 * used.mean())
    assert {name: run.metric("m", name).value for name in expected} == pytest.approx(expected, abs=1e-6)


def test_claims_on_a_what_if_model_are_always_checked_exactly(pipeline):
    pipeline["methods"]["random"] = {"generator": {"use": "random", "size_from": "accent"}}
    run = cfxkit.run(
        pipeline | {"recommender": {"use": "ease", "l2": 10}}, overrides={"evaluate.metrics": ["gini"]}
    )
    model = fitted(RECOMMENDERS["ease"], DATA)[0]
    for query, row in zip(queries(model, DATA) * 2, run.explanations, strict=True):
        if row.removed:
            scores = after(model, query, [DATA.item_index[item] for item in row.removed])
            assert row.holds == (scores[DATA.item_index[row.replacement]] > scores[query.recommended])
    assert run.metric("random", "caused_rate").value < 0.6 < run.metric("accent", "caused_rate").value
    assert [row.p is not None for row in run.comparisons if row.metric == "gini"] == [True]


def test_odd_users_neither_crash_nor_get_a_false_set(pipeline):
    generators = ["verified", "leave-one-out", "cosine", "lime-rs", "shap", {"use": "lxr", "steps": 2}]
    methods = {str(at): {"generator": use, "selector": "aligned"} for at, use in enumerate(generators)}
    changes = {
        "recommender": "ease",
        "methods": methods,
        "users": {"ids": ["one", "all", "nearly", "two left"]},
    }
    changes |= {"data.split": "none", "evaluate.metrics": ["pn-r", "pos", "ins", "gini"]}
    run = cfxkit.run(pipeline, interactions=odd_log(), overrides=changes)
    assert all(row.holds for row in run.explanations if row.removed)
    assert {row.status for row in run.explanations if row.user in ("one", "all", "nearly")} == {"none_found"}
