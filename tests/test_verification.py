"""The verify stage and the refit and retrain capabilities."""

import numpy as np
import pytest
import samples
import torch
from attrs import frozen
from samples import as_function_of, dataset, random_model, stages, taste_log
from torch.nn.functional import softplus

import cfxkit
from cfxkit import Candidate, Context, Outcome, Retrainable, Retraining, Verdict
from cfxkit.embedding import spread
from cfxkit.engine.verifying import verify
from cfxkit.models.retraining import RetrainSettings
from cfxkit.results.wording import explain_in_words
from cfxkit_recbole.neumf import NeuMF
from cfxkit_recbole.neumf.descent import Descent, Feed, Recipe

DATA = dataset(taste_log(users=30, items=24), split="none")
USERS = np.arange(DATA.n_users)


@frozen
class Ledger(Retrainable):
    """Scores that depend on the seed, on the user's own rows and on how many rows others lost."""

    effects: np.ndarray
    calls: list
    plan: Retraining | None = None

    def score(self, users):
        kept = np.ones(len(DATA.train.items))
        kept[self.plan.without] = 0
        own = np.array([(kept * (DATA.train.users == user)) @ self.effects for user in users])
        drift = np.random.default_rng([self.plan.seed, len(self.plan.without)]).normal(
            size=(DATA.n_users, DATA.n_items)
        )
        return own + drift[users]

    def retrained_weights(self, plans, steps, average):
        return [{} for _ in plans]

    def with_weights(self, weights, plan):
        self.calls.append(plan)
        return Ledger(self.effects, [], plan)


def ledger():
    return Ledger(np.random.default_rng(0).normal(size=(len(DATA.train.items), DATA.n_items)), [])


def claims(users):
    outcomes = {}
    for user in map(int, users):
        recommended, replacement = np.setdiff1d(np.arange(DATA.n_items), DATA.train.of(user))[:2].tolist()
        removed = tuple(DATA.train.of(user)[: 1 + user % 5].tolist())
        outcomes[user] = Outcome(user, "found", recommended, Candidate(removed, replacement))
    return outcomes


def judge(outcomes, model, context):
    """The verdicts by user, and the retrainings in the order of arm, seed and group."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cfxkit.models.retraining._stacks", lambda plans, width: [list(range(len(plans)))])
        judged = verify(list(outcomes.values()), "retrain", model, {"retrain"}, context)
    return dict(zip(outcomes, judged, strict=True))


def lost(plan, user):
    return set(DATA.train.items[plan.without][DATA.train.users[plan.without] == user].tolist())


def test_verdicts_follow_the_definitions():
    model, outcomes = ledger(), claims(USERS)
    outcomes[4] = Outcome(4, "none_found", 0)
    judged = judge(outcomes, model, Context(DATA, retraining=RetrainSettings(groups=4, seeds=3)))
    plans = model.calls
    real, random = np.array(plans).reshape(2, 3, 4)
    assert len({plan.seed for plan in plans}) == 3
    assert judged.pop(4) == outcomes[4]

    for user, outcome in judged.items():
        (group,) = [group for group in range(4) if lost(real[0, group], user)]
        assert all(lost(plan, user) == set(outcome.chosen.removed) for plan in real[:, group])
        assert len(lost(random[0, group], user)) == len(outcome.chosen.removed)
        after, placebo, by_chance = (
            np.mean([Ledger(model.effects, [], plan).score(np.array([user]))[0] for plan in column], axis=0)
            for column in (real[:, group], real[:, (group + 1) % 4], random[:, group])
        )
        old, new = outcome.recommended, outcome.chosen.replacement
        after[DATA.train.of(user)] = -np.inf
        flips = [scores[new] > scores[old] for scores in (after, placebo, by_chance)]
        assert outcome.verdict == Verdict(flips[0], after.argmax() == new, flips[1], flips[2])
        assert (outcome.chosen.holds, outcome.chosen.evidence) == (flips[0] and not flips[1], "retrained")
    assert len({(outcome.verdict.true, outcome.verdict.placebo) for outcome in judged.values()}) == 4


def test_a_lone_user_has_a_placebo_that_loses_nothing():
    model = ledger()
    judge(
        claims([3]),
        model,
        Context(DATA, retraining=RetrainSettings(seeds=1, random_control=False)),
    )
    assert [len(plan.without) for plan in model.calls] == [4, 0]


def test_searches_never_use_the_judges_seeds():
    model = ledger()
    context = Context(DATA, model=model, granted={"retrain"})
    judge(claims(USERS), model, context)
    for step in range(3):
        context.retrain(USERS, [()] * len(USERS), 4, 2, step)
    assert len({plan.seed for plan in model.calls}) == 3 + 3 * 4


@pytest.mark.parametrize("objective", ["mse", "bce"])
def test_refit_reaches_the_minimum_that_autograd_finds(objective):
    model, module = random_model(DATA, objective)
    removed = [DATA.train.of(user)[:2] for user in USERS[:4]]
    refitted = model.refit(USERS[:4], removed)
    np.testing.assert_array_equal(refitted.score(USERS[4:]), model.score(USERS[4:]))

    for user in USERS[:4]:
        history, ratings = DATA.train.of(user), torch.from_numpy(DATA.train.ratings[DATA.train.users == user])
        logits, start = as_function_of(module, "user", user, user, np.arange(DATA.n_items))

        def loss(vector, logits=logits, history=history, ratings=ratings):
            scores, prior = logits(vector), len(DATA.train.items) * 0.01 / 2 * vector @ vector
            if objective == "mse":
                return (scores[history] - ratings)[2:].square().sum() + prior
            negatives = 2 * softplus(scores[np.setdiff1d(np.arange(DATA.n_items), history)]).mean()
            return (softplus(-scores[history[2:]]) + negatives).sum() + 3 * prior

        vector = start.clone().requires_grad_()
        optimiser = torch.optim.Adam([vector], lr=0.02)
        for _ in range(300):
            optimiser.zero_grad()
            loss(vector).backward()
            optimiser.step()
        assert loss(start) - loss(refitted.scorer.user_vectors[user]) > 0.97 * (loss(start) - loss(vector))


def test_each_retraining_is_its_own_plan_whatever_it_is_stacked_with():
    model, _ = random_model(DATA)
    plans = [
        Retraining(seed, np.arange(start, start + 9))
        for seed, start in [(5, 0), (2, 9), (5, 30), (2, 50), (7, 0)]
    ]
    recipe = Recipe.of(model.options, DATA)
    for plan, retrained in zip(plans, samples.retrained(model, plans, 20), strict=True):
        kept = ~np.isin(np.arange(len(DATA.train.items)), plan.without)[None]
        alone = Descent(model.network, recipe, Feed(DATA.train, DATA.n_items, recipe), kept, [plan.seed])
        expected = spread(lambda descent: descent.advance(20, averaged=10), [alone])[0][0]
        torch.testing.assert_close(retrained.scorer.to_state(), expected.to_state(), atol=1e-4, rtol=0)


def test_retraining_forgets_what_was_removed():
    data = dataset(taste_log(users=90), split="none")
    model, history = NeuMF(embedding=8, batch_size=512).fit(Context(data)), data.train.of(0)
    plans = [Retraining(1, np.arange(len(history))), Retraining(1, np.arange(0))]
    without, whole = (copy.score(USERS[:1])[0] for copy in samples.retrained(model, plans, None))
    assert without[history].mean() < whole[history].mean() - 1


@pytest.mark.parametrize(("verify", "evidence"), [("refit", "refit"), ("retrain", "retrained")])
def test_verify_changes_only_what_it_finds(pipeline, verify, evidence):
    pipeline["methods"] |= {
        "random": {"generator": {"use": "random", "size_from": "accent"}},
        "popular": {"generator": {"use": "top-popular", "size": 2}},
    }
    before = cfxkit.run(pipeline)
    run = cfxkit.run(pipeline, overrides={"evaluate.verify": verify, "evaluate.retrain.steps": 60})
    changing = ["evidence", "holds", "text", "rank_without"]
    assert run.frame().drop(columns=changing).equals(before.frame().drop(columns=changing))
    assert ("generate", "accent") in stages(run, cached=True)

    rows = [row for row in run.explanations if row.method == "accent" and row.removed]
    assert {(row.evidence, row.holds) for row in rows} == {(evidence, True), (evidence, False)}
    assert all(("failed its check" in row.text) != row.holds for row in rows)
    assert run.metric("accent", "caused_rate").value == sum(row.holds for row in rows) / 60
    assert run.metric("accent", "top1_rate").value <= run.metric("accent", "true_rate").value
    assert run.metric("accent", "true_rate").value > run.metric("accent", "random_rate").value
    assert [row.test for row in run.comparisons if row.metric == "caused_rate"] == ["mcnemar"]
    assert {row.holds for row in run.explanations if row.method == "popular"} == {None}
    assert not any(
        row.metric == "caused_rate"
        for row in [*before.metrics, *(r for r in run.metrics if r.method == "popular")]
    )


@pytest.mark.parametrize(
    ("state", "present", "absent"),
    [
        (("estimated", None, False), ["unchecked estimate", "might rank above"], ["would"]),
        (("estimated", True, True), ["unchecked estimate"], ["would"]),
        (("none", None, False), ["no effect"], ["i2", "would", "might"]),
        (("refit", True, True), ["you would probably get item i2", "only your profile"], []),
        (
            ("retrained", True, True),
            ["Without item i1", "you would get item i2", "fine-tuning"],
            ["probably"],
        ),
        (("retrained", True, False), ["item i2 would rank above"], ["you would get"]),
        (("retrained", False, True), ["failed its check"], ["i1", "i2", "would"]),
    ],
)
def test_the_wording_follows_the_evidence(state, present, absent):
    text = explain_in_words(Outcome(0, "found", 0, Candidate((1,), 2, *state)), DATA)
    assert all(words in text for words in present)
    assert not any(words in text for words in absent)
