"""Queries, edits, weights, eligibility and models that rank for themselves, against brute force."""

import numpy as np
import pandas as pd
import pytest
from attrs import frozen
from samples import taste_log
from sklearn.linear_model import Ridge

import cfxkit
from cfxkit import Candidate, Proposal
from cfxkit_linear.recommenders import Ease

EASE = {"use": "ease", "l2": 5.0}


class Brute:
    """A run's linear model, scored by hand."""

    def __init__(self, run, never=()):
        self.data = cfxkit.Dataset.load(run.folder / "data.safetensors")
        self.weights = cfxkit.unpack(run.folder / "model.safetensors")["weights"].astype(float)
        self.never = never

    def order(self, user, without=(), adding=()):
        data = self.data
        history = [data.item_ids[item] for item in data.train.of(data.user_index[user])]
        weights = dict(zip(history, data.train.weights_of(data.user_index[user]), strict=True))
        weights |= dict.fromkeys(adding, 1) | dict.fromkeys(without, 0)
        scores = sum(weight * self.weights[data.item_index[item]] for item, weight in weights.items())
        ranked = [data.item_ids[item] for item in np.argsort(-scores)]
        return [item for item in ranked if item not in weights and item not in self.never]


def run_with(generator, log=None, **sections):
    pipeline = {"recommender": EASE, "methods": {"m": {"generator": generator}}, **sections}
    return cfxkit.run(pipeline, interactions=taste_log() if log is None else log)


@pytest.mark.parametrize("generator", ["verified", "accent", "cosine", "leave-one-out"])
def test_each_item_of_the_list_is_a_query(generator):
    run = run_with(generator, explain={"top": 4})
    brute = Brute(run)
    assert len(run.explanations) == 4 * 60
    for row in run.explanations:
        listed = brute.order(row.user)
        assert row.recommended == listed[row.rank - 1]
        if row.removed:
            after = brute.order(row.user, row.removed)
            assert row.rank_without == after.index(row.recommended) + 1
            assert row.holds == (after.index(row.replacement) < after.index(row.recommended))
            assert row.replacement not in listed[: row.rank]
            assert row.rank == 1 or ("you would get" not in row.text and f"number {row.rank} " in row.text)
            assert list(row.importance) == row.removed
    assert sum(bool(row.holds) for row in run.explanations) > 200


def test_intervals_resample_users_and_not_queries():
    run = run_with({"use": "verified", "max_size": 1}, explain={"top": 5})
    by_user = run.frame().assign(found=lambda rows: rows["status"] == "found").groupby("user")["found"].mean()
    found = run.metric("m", "found_rate")
    assert (found.n, found.value) == (60, pytest.approx(by_user.mean()))
    assert found.high - found.low == pytest.approx(2 * 1.96 * by_user.sem(), rel=0.15)


def test_a_control_follows_the_same_item_of_the_list():
    methods = {"m": {"generator": "verified"}, "r": {"generator": {"use": "random", "size_from": "m"}}}
    rows = run_with("verified", explain={"top": 3}, methods=methods).explanations
    claims = [(row.user, row.recommended, row.replacement, len(row.removed)) for row in rows]
    assert claims[:180] == claims[180:]


def test_one_users_sets_never_share_a_retraining(monkeypatch):
    plans = []
    monkeypatch.setattr("cfxkit.models.retraining.Retrainer.run", lambda _, model, own: [
        plans.append(plan) or model for plan in own
    ])  # fmt: skip

    class ByRank(cfxkit.Generator):
        depth = 2

        @cfxkit.per_user
        def generate(self, query, context):
            return Proposal.of([query.history[query.rank - 1]], query.ranking[1])

    settings = {"retrain": {"groups": 2, "seeds": 1, "random_control": False}}
    run = run_with(ByRank(), recommender={"use": "als", "factors": 4}, explain={"top": 3}, evaluate=settings)
    owners = cfxkit.Dataset.load(run.folder / "data.safetensors").train.users
    lost = np.array([np.bincount(owners[plan.without], minlength=60) for plan in plans])
    assert (np.sort(lost, axis=0).T == [0, 1, 1, 1]).all()


class AddsTheLast(cfxkit.Generator):
    depth = 9

    @cfxkit.per_user
    def generate(self, query, context):
        return Proposal(Candidate(query.history[:1], query.ranking[1], added=query.ranking[-1:]))


def test_an_edit_can_add_items():
    run = run_with(AddsTheLast())
    brute = Brute(run)
    for row in run.explanations:
        after = brute.order(row.user, row.removed, row.added)
        assert row.rank_without == after.index(row.recommended) + 1
        assert row.holds == (after.index(row.replacement) < after.index(row.recommended))
        assert not row.holds or f", and with item {row.added[0]} in your history" in row.text
    assert {row.holds for row in run.explanations} == {True, False}
    with pytest.raises(cfxkit.InputError, match="Added items can be tested only"):
        run_with(AddsTheLast(), recommender="als")


def played():
    """Each pair once or twice, with a count of plays."""
    log = taste_log()
    log = pd.concat([log, log[::3].assign(timestamp=99)], ignore_index=True)
    return log.assign(plays=np.random.default_rng(0).integers(1, 4, len(log)))


def test_weights_add_up_and_reach_the_model():
    log = played()
    run = run_with("verified", log, data={"columns": {"weight": "plays"}})
    brute = Brute(run)
    counts = log.pivot_table("plays", "user", "item", "sum", 0)[brute.data.item_ids].to_numpy(float)
    expected = Ridge(5, fit_intercept=False).fit(counts[:, 1:], counts[:, 0]).coef_
    np.testing.assert_allclose(brute.weights[1:, 0], expected, atol=1e-6)
    ask = cfxkit.Questions(run)
    for row in run.explanations:
        assert row.recommended == brute.order(row.user)[0]
        if row.holds:
            assert ask.what_if(row.user, row.removed).items == brute.order(row.user, row.removed)[:10]
            assert row.replacement == brute.order(row.user, row.removed)[0]
    assert run.metric("m", "caused_rate").value > 0.9


def test_a_model_that_takes_no_weights_is_said_to_get_none():
    options = {"data": {"columns": {"weight": "plays"}}, "evaluate": {"verify": "none"}}
    run = run_with("accent", played(), recommender="als", **options)
    assert cfxkit.Dataset.load(run.folder / "data.safetensors").is_plain
    totals = played().groupby(["user", "item"])["plays"].sum()
    assert run.manifest["dropped"]["counted as 1, as the recommender takes no weights"] == (totals > 1).sum()


@pytest.mark.parametrize("weight", [-1, np.nan])
def test_a_weight_must_be_a_number_from_0_up(weight):
    log = played().astype({"plays": float})
    log.loc[3, "plays"] = weight
    with pytest.raises(cfxkit.InputError, match="1 are missing or negative"):
        run_with("accent", log, data={"columns": {"weight": "plays"}})


def test_a_sequence_may_repeat_an_item_and_loses_all_its_events():
    log = played()
    ids = sorted(set(log["item"]))
    table = np.random.default_rng(0).normal(size=(len(ids), len(ids)))

    def score(histories):
        return [0.8 ** np.arange(len(seen))[::-1] @ table[list(map(ids.index, seen))] for seen in histories]

    run = run_with("verified", log, recommender=cfxkit.from_function(score, ids), data={"repeats": "keep"})
    for row in run.explanations:
        events = log[log["user"] == row.user].sort_values("timestamp", kind="stable")["item"].tolist()
        for without, first in (([], row.recommended), (row.removed, row.replacement or row.recommended)):
            (scores,) = score([[item for item in events if item not in without]])
            assert max(set(ids) - set(events), key=lambda item: scores[ids.index(item)]) == first
    assert run.metric("m", "caused_rate").value > 0.9


@pytest.mark.parametrize("generator", ["verified", "accent", "because"])
def test_the_rules_hold_in_a_run_and_in_questions(generator):
    never, secret = ["i3", "i4", "i5", "absent"], ["i0", "i1", "i2"]
    rules = {"never_recommend": {"item": never}, "never_cite": {"item": secret}}
    users = {"ids": [f"u{user}" for user in range(30)]}
    run = run_with(generator, rules=rules, users=users)
    brute = Brute(run, never)
    ask = cfxkit.Questions(run)
    live = [ask.why(f"u{user}") for user in range(30, 60)]
    live += [ask.why_not(row.user, brute.order(row.user)[2]) for row in live]
    for row in [*run.explanations, *live]:
        assert ask.recommend(row.user).items == brute.order(row.user)[:10]
        assert row.recommended == brute.order(row.user)[0]
        assert row.replacement not in never and not set(row.removed) & set(secret)
        if row.removed:
            assert row.rank_without == brute.order(row.user, row.removed).index(row.recommended) + 1
    user = next(user for user in brute.data.user_ids if "i3" in Brute(run).order(user))
    with pytest.raises(cfxkit.InputError, match="by the run's rules"):
        ask.why(user, "i3")


def test_a_question_takes_the_same_path_as_a_run():
    method = {"filters": [{"use": "random", "drop": 2}], "generator": {"use": "verified", "max_size": 2}}
    methods = {"m": method, "r": {"generator": {"use": "random", "size_from": "m"}}}
    whole = run_with("verified", methods=methods, explain={"top": 3})
    ask = cfxkit.Questions(run_with("verified", methods=methods, users={"ids": ["u0"]}))
    for row in whole.explanations[::7]:
        assert ask.why(row.user, row.recommended, row.method) == row


@frozen
class Indexed(cfxkit.Recommender):
    """Its model ranks for itself, and counts the users for whom it is made to score every item."""

    scored: list
    shift: int = 0
    offers = frozenset({"influence"})

    def fit(self, context):
        return IndexedModel(Ease(l2=5).fit(context), self)

    def load(self, folder, data):
        return IndexedModel(Ease(l2=5).load(folder, data), self)


@frozen
class IndexedModel(cfxkit.Model):
    inner: cfxkit.Model
    options: Indexed

    def score(self, users):
        self.options.scored.extend(users)
        return self.inner.score(users)

    def top_items(self, users, count, eligibility):
        items, scores = self.inner.top_items(users, count, eligibility)
        return (items + self.options.shift) % 45, scores

    def rank_of(self, users, items, eligibility):
        return self.inner.rank_of(users, items, eligibility)

    def influence(self, users, items):
        return self.inner.influence(users, items)

    def save(self, folder):
        self.inner.save(folder)


def test_a_model_may_rank_for_itself():
    recommender = Indexed([])
    run = run_with("accent", recommender=recommender)
    ask = cfxkit.Questions(run, recommender=recommender)
    assert len(set(recommender.scored)) == 8  # the sample by which a run knows its model
    recommender.scored.clear()
    listed = Brute(run).order("u9")
    assert ask.recommend("u9").items == listed[:10]
    assert ask.why("u9", listed[20]).rank == 21
    assert not recommender.scored
    with pytest.raises(cfxkit.ComponentError, match="eligible items, best first"):
        run_with("accent", recommender=Indexed([], shift=1))


def test_a_misspelt_member_is_reported():
    class Plain:
        dept = 2

        def generate(self, queries, context):
            return [Proposal()] * len(queries)

    class Inheriting(cfxkit.Generator):
        need = frozenset({"influence"})
        generate = Plain.generate

    class UsesIt(Plain):
        def generate(self, queries, context):
            return [Proposal.of(query.history[: self.dept]) for query in queries]

    class Misnamed(cfxkit.Generator):
        generat = Plain.generate

    with pytest.raises(cfxkit.InputError, match="'dept', which cfxkit never reads"):
        run_with(Plain())
    with pytest.raises(cfxkit.InputError, match="Did you mean 'needs'"):
        run_with(Inheriting())
    with pytest.raises(cfxkit.InputError, match="must have the method generate"):
        run_with(Misnamed)
    assert run_with(UsesIt()).metric("m", "size").value == 2


def test_one_component_can_be_listed_twice_under_different_names():
    metrics = [{"use": "pjs", "bins": 2, "name": "coarse"}, {"use": "pjs", "bins": 30}]
    cohorts = ["niche", {"use": "blockbuster", "name": "mainstream"}]
    run = run_with("verified", evaluate={"metrics": metrics}, users={"cohorts": cohorts})
    alone = run_with(
        "verified", evaluate={"metrics": [{"use": "pjs", "bins": 2}]}, users={"cohorts": cohorts}
    )
    assert run.metric("m", "coarse", "mainstream").value == alone.metric("m", "pjs", "mainstream").value
    assert run.metric("m", "coarse").value < run.metric("m", "pjs").value
    with pytest.raises(cfxkit.InputError, match="Give one of them a name"):
        run_with("verified", evaluate={"metrics": ["pjs", "pjs"]})
