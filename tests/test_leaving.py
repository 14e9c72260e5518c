"""`verified` with `leave_top`, and `aligned` after each kind of claim, against brute force."""

import itertools

import attrs
import numpy as np
import pytest
import test_verified as embedding
from samples import fitted, odd_log, queries
from test_foundations import run_with
from test_what_if import DATA, after, flips

import cfxkit
from cfxkit import Candidate, Context, Proposal
from cfxkit_because.because import Because
from cfxkit_linear.recommenders import Ease
from cfxkit_verified.aligned import Aligned
from cfxkit_verified.verified import Verified

MODEL, CONTEXT = fitted(Ease(l2=10), DATA)


def out_of_top(scores, items, top):
    return {item for item in items if (scores > scores[item] + 1e-5).sum() >= top}


def left(query, removed, items, top):
    return out_of_top(after(MODEL, query, removed), items, top)


def subsets(items, most):
    return (subset for size in range(1, most + 1) for subset in itertools.combinations(items, size))


def one_fewer(removed):
    return itertools.combinations(removed, len(removed) - 1)


def answered(generator, asked, context=CONTEXT):
    pairs = zip(asked, generator.generate(asked, context), strict=True)
    return [(query, proposal) for query, proposal in pairs if proposal.candidates]


def selected(pairs, context=CONTEXT):
    return Aligned().select(*zip(*pairs, strict=True), context)


@pytest.mark.parametrize(("top", "min_leaving"), [(1, None), (3, None), (4, 2), (2, 2)])
def test_exact_sets_are_about_as_small_as_brute_force_finds(top, min_leaving):
    generator = Verified(leave_top=top, min_leaving=min_leaving, max_size=3)
    asked = queries(MODEL, DATA, generator.depth, users=range(15), top=4)
    count = min_leaving or 1
    smallest = []
    for query, proposal in zip(asked, generator.generate(asked, CONTEXT), strict=True):
        if query.rank > (1 if min_leaving else top):
            assert proposal == Proposal()
            continue
        targets = query.ranking[: top if min_leaving else 1].tolist()
        working = (
            gone for gone in subsets(query.history, 3) if len(left(query, gone, targets, top)) >= count
        )
        best = next(working, ())
        sizes = [len(claim.removed) for claim in proposal.candidates]
        smallest.append(sizes == ([len(best)] if best else []))
        for claim in proposal.candidates:
            leavers = left(query, claim.removed, targets, top)
            assert len(claim.removed) <= 3
            assert len(leavers) >= count
            assert set(claim.leaving) == (leavers if min_leaving else set())
            assert (claim.leave_top, claim.replacement, claim.evidence, claim.holds) == (
                top,
                None,
                "exact",
                True,
            )
            assert all(len(left(query, fewer, targets, top)) < count for fewer in one_fewer(claim.removed))
    assert np.mean(smallest) > 0.9


@pytest.mark.parametrize("granted", [{"refit"}, {"refit", "retrain"}], ids=["refit", "retrain"])
@pytest.mark.parametrize(("error", "min_leaving"), [(1, None), (2, None), (0.5, 2)])
def test_on_an_embedding_model_the_items_really_leave(granted, error, min_leaving):
    retrains = "retrain" in granted
    world = embedding.World(error if retrains else 1)
    data = embedding.DATA
    generator = Verified(leave_top=3, min_leaving=min_leaving, max_size=4, protected=["i0", "i1"])
    asked = queries(world, data, generator.depth, users=range(20), top=2)
    found = answered(generator, asked, Context(data, model=world, granted=granted))
    assert len(found) > 0.8 * (20 if min_leaving else 40)
    assert bool(world.retrainings) == retrains
    for query, proposal in found:
        (claim,) = proposal.candidates
        scores = world.score(np.array([query.user]))[0] - embedding.effect(query.user, claim.removed)
        scores[query.history] = -np.inf
        leavers = claim.leaving or [query.recommended]
        assert out_of_top(scores, leavers, 3) == set(leavers)
        assert len(claim.leaving) >= (min_leaving or 0)
        assert claim.evidence == ("retrained" if retrains else "refit")
        assert len(claim.removed) <= 4
        assert not {data.item_ids[item] for item in claim.removed} & {"i0", "i1"}


def test_an_item_that_leaves_by_drift_alone_has_no_set():
    data = embedding.DATA
    asked = queries(embedding.World(), data, 23)
    drift = np.zeros((data.n_users, data.n_items))
    drift[embedding.USERS, [query.recommended for query in asked]] = -50
    context = Context(data, model=embedding.World(drift=drift), granted={"refit", "retrain"})
    assert not answered(Verified(leave_top=3, budget=1), asked, context)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"leave_top": 5, "replacement": "i3"}, "either leave_top or replacement"),
        ({"min_leaving": 2}, "needs leave_top"),
        ({"leave_top": 2, "min_leaving": 3}, "at most leave_top"),
    ],
)
def test_aims_that_make_no_sense_are_refused(pipeline, options, message):
    with pytest.raises(cfxkit.InputError, match=message):
        cfxkit.check(pipeline | {"methods": {"m": {"generator": {"use": "verified", **options}}}})


def test_a_run_confirms_the_claims_and_odd_users_get_a_status(pipeline):
    single = {"use": "verified", "leave_top": 3, "protected": ["i2"]}
    methods = {
        "item": {"generator": single},
        "aligned": {"generator": single, "selector": "aligned"},
        "list": {"generator": single | {"min_leaving": 2}, "selector": "aligned"},
    }
    changes = {
        "recommender": {"use": "ease", "l2": 10},
        "methods": methods,
        "users": {"ids": ["one", "all", "nearly", "two left", "u3", "u4"]},
        "data.split": "none",
        "explain.top": 4,
    }
    rows = cfxkit.run(pipeline, interactions=odd_log(), overrides=changes).explanations
    found = [row for row in rows if row.removed]
    assert {row.status for row in rows} == {"found", "none_found"}
    assert {row.method for row in found} == set(methods)
    assert all(row.holds and "would leave your top 3" in row.text for row in found)
    assert all(row.rank <= 3 < row.rank_without for row in found if row.method != "list")
    assert not any("i2" in row.removed for row in found)


def test_items_that_are_not_in_the_top_do_not_count_as_unexplained():
    single = {"use": "verified", "leave_top": 3}
    for generator, top in ((single, 3), (single | {"min_leaving": 2}, 1)):
        long, short = (run_with(generator, explain={"top": length}) for length in (10, top))
        assert len(long.explanations) == 60 * top
        assert long.metric("m", "found_rate") == short.metric("m", "found_rate")


def test_aligned_comes_close_to_the_best_minimal_set_of_supporters():
    pairs = answered(Verified(), queries(MODEL, DATA, users=range(12), top=2))
    best = []
    for (query, proposal), choice in zip(pairs, selected(pairs), strict=True):
        (proposed,) = proposal.candidates
        support = MODEL.weights[query.history, query.recommended]

        def winner(removed, query=query):
            scores = after(MODEL, query, removed)
            scores[query.above] = -np.inf
            return scores.argmax()

        def qualifies(removed, query=query, replacement=proposed.replacement, winner=winner):
            needed = all(winner(fewer) == query.recommended for fewer in one_fewer(removed))
            return needed and winner(removed) == replacement

        def distance(removed, query=query):
            return abs(DATA.popularity[list(removed)].mean() - DATA.history_popularity[query.user])

        strong = query.history[support >= 0.1 * support.max()]
        distances = list(map(distance, filter(qualifies, subsets(strong, len(proposed.removed) + 1))))
        if distances:
            best.append(distance(choice.removed) <= min(distances) + 1e-9)
        if choice:
            assert qualifies(choice.removed)
            assert (MODEL.weights[list(choice.removed), query.recommended] > 0).all()
    assert len(best) > 15
    assert np.mean(best) > 0.8


def test_aligned_drops_the_padding_of_a_generator_s_set():
    padded = [
        (query, Proposal.of(np.union1d(proposal.candidates[0].removed, query.history[:2])))
        for query, proposal in answered(Verified(), queries(MODEL, DATA, users=range(20)))
    ]
    found = [(query, choice) for (query, _), choice in zip(padded, selected(padded), strict=True) if choice]
    assert len(found) > 10
    for query, choice in found:
        assert flips(MODEL, query, choice.removed)
        assert not any(flips(MODEL, query, fewer) for fewer in one_fewer(choice.removed))


def test_aligned_keeps_a_claim_to_leave_the_top():
    pairs = answered(Verified(leave_top=3), queries(MODEL, DATA, users=range(20), top=2))
    changed = 0
    for (query, proposal), choice in zip(pairs, selected(pairs), strict=True):
        if choice:
            item = [query.recommended]
            assert (choice.leave_top, choice.replacement) == (3, None)
            assert left(query, choice.removed, item, 3)
            assert not any(left(query, fewer, item, 3) for fewer in one_fewer(choice.removed))
            assert (MODEL.weights[list(choice.removed), query.recommended] > 0).all()
            changed += choice.removed != proposal.candidates[0].removed
    assert changed > 5


@pytest.mark.parametrize("generator", [Because(), Verified(leave_top=3, min_leaving=2)])
def test_aligned_passes_other_claims_on(generator):
    pairs = answered(generator, queries(MODEL, DATA, users=range(5)))
    assert selected(pairs) == [proposal.candidates[0] for _, proposal in pairs]


def test_on_an_embedding_model_aligned_passes_on_a_claim_to_leave_the_top():
    asked, context = embedding.setting(embedding.World())
    claim = Candidate(asked[0].history[:2], leave_top=3)
    assert selected([(asked[0], Proposal([claim]))], context) == [claim]


@pytest.mark.parametrize("granted", [{"refit"}, {"refit", "retrain"}], ids=["refit", "retrain"])
def test_on_an_embedding_model_every_item_of_an_aligned_set_helps(granted):
    world = embedding.World()
    asked, context = embedding.setting(world)
    context = attrs.evolve(context, granted=granted)
    padded = []
    for query, proposal in answered(Verified(k=10, budget=0), asked, context):
        best = proposal.candidates[0]
        padded.append((query, Proposal.of(np.union1d(best.removed, query.history[:2]), best.replacement)))
    pairs = zip(padded, selected(padded, context), strict=True)
    found = [(query, choice) for (query, _), choice in pairs if choice]
    assert len(found) > 30
    for query, choice in found:
        assert choice.evidence == ("retrained" if "retrain" in granted else "refit")
        assert world.causes(query, choice.removed, choice.replacement)
        for item in choice.removed:
            effect = embedding.effect(query.user, [item])
            assert effect[query.recommended] > effect[choice.replacement]


def test_on_neumf_odd_users_get_a_status_and_questions_need_no_retraining(pipeline):
    changes = {
        "methods": {
            "out": {"generator": {"use": "verified", "leave_top": 3, "budget": 0}},
            "aligned": {
                "generator": {"use": "verified", "budget": 0},
                "selector": {"use": "aligned", "budget": 1},
            },
        },
        "users": {"ids": ["one", "all", "nearly", "two left", "u3", "u4", "u5"]},
        "data.split": "none",
        "evaluate": {"verify": "refit", "retrain": {"steps": 5}},
    }
    run = cfxkit.run(pipeline, interactions=odd_log(), overrides=changes)
    assert "error" not in {row.status for row in run.explanations}
    found = [row for row in run.explanations if row.method == "out" and row.removed]
    assert found
    assert all(row.holds and row.rank_without > 3 for row in found)
    questions = cfxkit.Questions(run)
    for method in changes["methods"]:
        answers = [questions.why(user, method=method) for user in ("u6", "u7", "u8")]
        assert {(row.evidence, row.holds) for row in answers if row.removed} == {("refit", True)}
