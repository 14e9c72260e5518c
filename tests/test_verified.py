"""`verified` and `aligned`, first on a world whose truth is known exactly, then on a real NeuMF."""

import itertools

import attrs
import numpy as np
import pytest
import samples
from attrs import field, frozen
from samples import dataset, odd_log, stages, taste_log

import cfxkit
from cfxkit import Candidate, Context, Proposal, Retrainable
from cfxkit_verified.aligned import Aligned
from cfxkit_verified.verified import Verified

DATA = dataset(taste_log(users=40, items=30), split="none")
USERS = np.arange(DATA.n_users)
ROWS = len(DATA.train.items)
EFFECTS = np.random.default_rng(0).normal(size=(ROWS, DATA.n_items))


@frozen
class World(Retrainable):
    """Scores add up by row. Retraining adds `drift` and noise; refits and slopes are off by `error`."""

    error: float = 1.0
    drift: np.ndarray | float = 0.0
    change: np.ndarray | float = 0.0
    retrainings: list = field(factory=list)

    def score(self, users):
        return (np.add.reduceat(EFFECTS, DATA.train.offsets[:-1]) + self.change)[users]

    def refit_slopes(self, users, items):
        return [
            self.error * EFFECTS[DATA.train.users == user][:, scored].T
            for user, scored in zip(users, items, strict=True)
        ]

    def refit(self, users, removed):
        change = np.zeros((DATA.n_users, DATA.n_items))
        for user, items in zip(users, removed, strict=True):
            change[user] = -self.error * effect(user, items)
        return attrs.evolve(self, change=change)

    def retrained_weights(self, plans, steps, average):
        self.retrainings.extend(plans)
        return [{"change": self._after(plan)} for plan in plans]

    def with_weights(self, weights, plan):
        return attrs.evolve(self, **weights)

    def _after(self, plan):
        change = np.random.default_rng(plan.seed).normal(0, 0.02, (DATA.n_users, DATA.n_items)) + self.drift
        np.subtract.at(change, DATA.train.users[plan.without], EFFECTS[plan.without])
        return change

    def causes(self, query, removed, replacement, margin=0.0):
        before = (self.score(USERS) + self.drift)[query.user]
        after, top = before - effect(query.user, removed), query.recommended
        return before[top] - before[replacement] > margin and after[replacement] - after[top] > margin


def effect(user, items):
    return EFFECTS[(DATA.train.users == user) & np.isin(DATA.train.items, items)].sum(0)


def setting(world):
    return samples.queries(world, DATA, 10), Context(DATA, model=world, granted={"refit", "retrain"})


def generate(world, **options):
    queries, context = setting(world)
    return list(zip(queries, Verified(k=10, **options).generate(queries, context), strict=True))


def smallest_size(world, query, margin):
    return next(
        size
        for size in range(1, len(query.history) + 1)
        if any(
            world.causes(query, removed, rival, margin)
            for removed in itertools.combinations(query.history, size)
            for rival in query.ranking[1:]
        )
    )


def distance(user, removed):
    return abs(DATA.popularity[list(removed)].mean() - DATA.history_popularity[user])


@pytest.mark.parametrize("error", [1, 2.5, 0.4], ids=["exact", "must grow", "must prune"])
def test_sets_are_true_and_about_as_small_as_brute_force_finds(error):
    # Items are dear here, so that none is bought only for a wider margin or for first place.
    world = World(error)
    found = [
        (query, proposal.candidates[0])
        for query, proposal in generate(world, item_cost=0.2, budget=6)
        if proposal.candidates
    ]
    assert len(found) >= 39
    assert all(world.causes(query, best.removed, best.replacement) for query, best in found)
    assert {(best.evidence, best.holds) for _, best in found} == {("retrained", True)}
    assert np.mean([len(best.removed) - smallest_size(world, query, 0.1) for query, best in found]) < 0.5


def test_rivals_that_win_by_drift_alone_are_avoided():
    queries, drift = setting(World())[0], np.zeros((DATA.n_users, DATA.n_items))
    drift[USERS, [query.ranking[1] for query in queries]] = 50
    found = [(query, one) for query, proposal in generate(World(drift=drift)) for one in proposal.candidates]
    assert len(found) >= 40
    assert not any(
        one.replacement == query.ranking[1] or one.comes_first
        for query, one in found
        if one.evidence == "retrained"
    )


def test_there_are_alternatives_and_none_is_smaller_than_the_best():
    proposals = [proposal.candidates for _, proposal in generate(World(2.5))]
    assert np.mean([len(found) for found in proposals]) > 1.5
    assert all(len(one.removed) >= len(found[0].removed) for found in proposals for one in found)


def test_limits_and_wishes_are_kept():
    world, protected = World(), ["i0", "i1", "i2", "i3"]
    results = generate(world, max_size=2, protected=protected, replacement="i29")
    found = [(query, one) for query, proposal in results for one in proposal.candidates]
    assert 3 < len({query.user for query, _ in found}) < 35
    for query, one in found:
        assert len(one.removed) <= 2
        assert not {DATA.item_ids[item] for item in one.removed} & set(protected)
        assert DATA.item_ids[one.replacement] == "i29"
        assert world.causes(query, one.removed, one.replacement)


def test_it_says_so_when_nothing_works_or_the_budget_ends():
    drift = np.zeros((DATA.n_users, DATA.n_items))
    drift[USERS, [query.recommended for query in setting(World())[0]]] = 1000
    assert {proposal for _, proposal in generate(World(drift=drift))} == {Proposal()}

    world = World(error=4)
    assert any(proposal == Proposal(exhausted=True) for _, proposal in generate(world, budget=1))
    assert len(world.retrainings) == 16


def test_no_budget_means_refit_only():
    world = World()
    assert {one.evidence for _, proposal in generate(world, budget=0) for one in proposal.candidates} == {
        "refit"
    }
    assert not world.retrainings


@pytest.mark.parametrize("slack", [0, 1])
def test_aligned_sets_hold_and_fit_better(slack):
    world = World(1.5)
    queries, proposals = zip(*(pair for pair in generate(world) if pair[1].candidates), strict=True)
    chosen = Aligned(slack=slack).select(queries, proposals, attrs.evolve(setting(world)[1], seed=1))
    before, after = [], []
    for query, proposal, choice in zip(queries, proposals, chosen, strict=True):
        assert world.causes(query, choice.removed, choice.replacement)
        assert len(choice.removed) <= len(proposal.candidates[0].removed) + slack
        before.append(distance(query.user, proposal.candidates[0].removed) ** 2)
        after.append(distance(query.user, choice.removed) ** 2)
    assert np.mean(after) < np.mean(before) / (4 if slack else 1.2)


@pytest.mark.parametrize("claims_a_change", [True, False])
def test_aligned_gives_only_sets_that_hold_after_a_generator_that_guesses(claims_a_change):
    world = World()
    queries, context = setting(world)
    queries = [attrs.evolve(query, removable=query.history != query.history[-1]) for query in queries]
    guesses = [
        Candidate((query.history[0],), query.ranking[4] if claims_a_change else None) for query in queries
    ]
    chosen = Aligned().select(queries, [Proposal((guess,)) for guess in guesses], context)
    assert 10 < sum(choice is not None for choice in chosen) < 40
    for query, guess, choice in zip(queries, guesses, chosen, strict=True):
        if choice:
            assert world.causes(query, choice.removed, choice.replacement)
            assert guess.replacement in (None, choice.replacement)
            assert query.history[-1] not in choice.removed


@pytest.fixture
def checked(pipeline):
    pipeline["methods"] |= {
        "verified": {"generator": "verified"},
        "aligned": {"generator": "verified", "selector": "aligned"},
    }
    pipeline["evaluate"] = {"retrain": {"steps": 100}}
    return pipeline


def test_on_neumf_verified_is_truer_than_accent_and_aligned_fits_better(checked):
    run = cfxkit.run(checked)
    caused, epd = (
        {name: run.metric(name, metric).value for name in checked["methods"]}
        for metric in ("caused_rate", "epd")
    )
    assert min(caused["verified"], caused["aligned"]) > 1.5 * caused["accent"]
    assert epd["aligned"] < epd["accent"] / 2
    # It refuses sets with an item that does not help, so it may explain fewer users.
    assert run.metric("aligned", "found_rate").value >= 0.75 * run.metric("verified", "found_rate").value
    assert ("generate", "aligned") in stages(run, cached=True)


def test_their_own_checks_stay_on_without_verify_and_ignore_the_cache(checked, monkeypatch):
    checked["evaluate"]["verify"] = "none"
    run = cfxkit.run(checked, out="first")
    rows = [row for row in run.explanations if row.method != "accent" and row.status == "found"]
    assert {(row.evidence, row.holds) for row in rows} == {("retrained", True)}
    monkeypatch.setenv("CFXKIT_CACHE", "another")
    monkeypatch.setattr("cfxkit.engine.batches.USERS_PER_BATCH", 7)
    del checked["methods"]["verified"]
    # A sentence may say less where another method's check of the same set differs.
    again = cfxkit.run(checked, out="second").frame().drop(columns="text")
    before = run.frame().drop(columns="text")
    assert again.equals(before[before["method"] != "verified"].reset_index(drop=True))


def test_protected_items_stay_protected_under_aligned(checked):
    protected = [f"i{item}" for item in range(12)]
    checked["methods"] = {
        "m": {"generator": {"use": "verified", "protected": protected}, "selector": "aligned"}
    }
    removed = {item for row in cfxkit.run(checked).explanations for item in row.removed}
    assert removed
    assert not removed & set(protected)


def test_an_unknown_item_is_refused_before_training(checked):
    with pytest.raises(cfxkit.InputError, match="unknown item 'i999'"):
        cfxkit.check(checked, overrides={"methods.verified.generator.protected": ["i999"]})


@pytest.mark.parametrize("objective", ["bce", "mse"])
@pytest.mark.parametrize("ids", [["one"], ["all"], ["nearly"], ["one", "all", "nearly", "two left", "u3"]])
def test_odd_users_get_a_status(checked, objective, ids):
    checked["methods"]["guess"] = {"generator": {"use": "random", "size": 1}, "selector": "aligned"}
    overrides = {"data.split": "none", "recommender.objective": objective, "evaluate.retrain.steps": 5}
    run = cfxkit.run(checked, interactions=odd_log(), overrides={**overrides, "users.ids": ids})
    assert len(run.explanations) == 4 * len(ids)
    assert {row.status for row in run.explanations if row.user in ("all", "nearly")} <= {"none_found"}
    assert "error" not in {row.status for row in run.explanations}
