"""Each check of the kit fails for a component that is broken in just that way."""

import pickle
import threading

import attrs
import numpy as np
import pytest
from attrs import frozen
from hypothesis import given, settings

import cfxkit
from cfxkit import Candidate, Proposal
from cfxkit.testing import (
    check_component,
    checks_for,
    parametrize_with_checks,
    small_context,
    small_queries,
    strategies,
)
from cfxkit.testing.samples import model_of
from cfxkit.testing.suite import CHECKS
from cfxkit_als.als import Als
from cfxkit_linear.recommenders import Ease
from cfxkit_verified.verified import Verified

CONTEXT = small_context()


@frozen
class Generator:
    propose: object = lambda query, context: Proposal.of(query.removable_items[-1:])

    @cfxkit.per_user
    def generate(self, query, context):
        return self.propose(query, context)


@frozen
class OneStream:
    def generate(self, queries, context):
        rng = context.rng()
        return [Proposal.of(rng.permutation(query.removable_items)[:1]) for query in queries]


@frozen
class BelowAverage:
    def generate(self, queries, context):
        mean = np.mean([len(query.history) for query in queries])
        return [Proposal.of(query.removable_items[: int(len(query.history) < mean)]) for query in queries]


class Unmeasured(cfxkit.QualityMetric):
    def per_user(self, outcomes, context):
        return np.full(len(outcomes), np.nan)


def sorts_in_place(query, context):
    query.ranking.sort()
    query.scores[:] = 0
    return Proposal()


def writes_to_the_data(query, context):
    context.data.popularity[0] = 2
    return Proposal()


def boasts(query, context):
    unseen = np.setdiff1d(np.arange(context.data.n_items), [query.recommended, *query.above, *query.history])
    removed = query.removable_items[:1]
    return Proposal([Candidate(removed, unseen[-1], "exact", True)] if len(removed) else [])


class Altered:
    """A sound model, but for the methods that are given."""

    def __init__(self, model, methods):
        self.model, self.methods = model, methods

    def __getattr__(self, name):
        own = getattr(self.model, name)
        return (
            (lambda *arguments: self.methods[name](self.model, *arguments)) if name in self.methods else own
        )


@frozen
class Recommender:
    sound: object
    methods: dict
    loaded: dict = attrs.Factory(dict)

    @property
    def offers(self):
        return self.sound.offers

    def fit(self, context):
        return Altered(self.sound.fit(context), self.methods)

    def load(self, folder, data):
        return Altered(self.sound.load(folder, data), self.loaded)


def saves_a_pickle(model, folder):
    model.save(folder)
    (folder / "more.bin").write_bytes(pickle.dumps([1]))


def refits_in_place(model, users, removed):
    model.scorer.user_vectors[:] = model.refit(users, removed).scorer.user_vectors
    return model


def ease(**methods):
    return Recommender(Ease(l2=5), methods)


def als(**methods):
    return Recommender(Als(factors=4, regularization=1), methods)


BROKEN = [
    ("answers_are_valid", Generator(lambda query, context: Proposal.of(query.ranking[:1])), "removable"),
    ("answers_are_valid", Generator(lambda query, context: Proposal.of([query.history[1]])), "IndexError"),
    ("answers_are_valid", ease(score=lambda model, users: model.score(users) * np.nan), "NaN"),
    (
        "is_deterministic",
        Generator(
            lambda query, _: Proposal.of(np.random.default_rng().permutation(query.removable_items)[:2])
        ),
        "changed",
    ),
    ("does_something", Generator(lambda query, context: Proposal()), "nothing"),
    ("does_something", Unmeasured(), "nothing"),
    ("is_batch_independent", OneStream(), "order of the users"),
    ("is_batch_independent", BelowAverage(), "others in the batch"),
    ("leaves_inputs_unchanged", Generator(sorts_in_place), "changed an array"),
    ("leaves_inputs_unchanged", Generator(writes_to_the_data), "changed an array"),
    ("can_go_to_a_worker", Generator(threading.Lock()), "cannot be pickled"),
    ("removes_only_removable_items", Generator(lambda query, _: Proposal.of(query.history[:1])), "removable"),
    ("exact_claims_are_true", Generator(boasts), "does not bear out"),
    (
        "scores_are_batch_independent",
        ease(score=lambda model, users: model.score(users) * len(users)),
        "batch",
    ),
    (
        "scores_are_batch_independent",
        als(score_items=lambda model, *own: -model.score_items(*own)),
        "differs",
    ),
    ("saved_model_scores_alike", ease(save=saves_a_pickle), "is a pickle"),
    (
        "saved_model_scores_alike",
        Recommender(Ease(), {}, {"score": lambda model, own: -model.score(own)}),
        "differently",
    ),
    (
        "what_if_agrees_with_scoring",
        ease(what_if=lambda model, own, kept: model.what_if(own, kept | True)),
        "shorter",
    ),
    (
        "what_if_agrees_with_scoring",
        ease(what_if=lambda model, own, kept: 2 * model.what_if(own, kept)),
        "whole",
    ),
    (
        "gradient_agrees_with_scoring",
        ease(soft_scores=lambda model, own: model.soft_scores(own).detach()),
        "differentiated",
    ),
    (
        "gradient_agrees_with_scoring",
        ease(soft_scores=lambda model, own: model.soft_scores(1 - own)),
        "differs",
    ),
    *(
        (
            "influence_agrees_with_refit",
            base(influence=lambda model, *own: [-row for row in model.influence(*own)]),
            "sign",
        )
        for base in (ease, als)
    ),
    ("refit_changes_only_its_users", als(refit=refits_in_place), "the model itself"),
    ("refit_changes_only_its_users", als(refit=lambda model, users, removed: model), "whatever is removed"),
    (
        "refit_changes_only_its_users",
        als(refit=lambda model, *own: Altered(model, {"score": lambda model, users: -model.score(users)})),
        "other users",
    ),
    (
        "retrainings_are_independent",
        als(with_weights=lambda model, weights, plan: model),
        "whatever is removed",
    ),
    (
        "retrainings_are_independent",
        als(retrained_weights=lambda model, plans, *rest: model.retrained_weights(plans[::-1], *rest)),
        "its own plan",
    ),
]


@pytest.mark.parametrize(("name", "component", "complaint"), BROKEN)
def test_a_broken_component_fails_its_check(name, component, complaint):
    with pytest.raises((AssertionError, cfxkit.ComponentError), match=complaint):
        checks_for(component)[name]()


def test_every_check_has_a_broken_component():
    assert {name for name, *_ in BROKEN} == {check.__name__ for check in CHECKS}


@parametrize_with_checks([Generator(), ease(), als()])
def test_the_same_components_pass_when_they_are_whole(check):
    check()


def test_checks_follow_capabilities():
    assert "what_if_agrees_with_scoring" in checks_for(
        Ease
    ) and "refit_changes_only_its_users" not in checks_for(Ease)
    assert "refit_changes_only_its_users" in checks_for(
        Als
    ) and "what_if_agrees_with_scoring" not in checks_for(Als)
    with pytest.raises(TypeError, match="no kind of component"):
        checks_for(object())


def test_one_call_names_every_failure():
    with pytest.raises(AssertionError, match=r"(?s)is_batch_independent: .*removes_only_removable_items: "):
        check_component(
            type(
                "Both",
                (),
                {
                    "generate": lambda self, own, _: [
                        Proposal.of(own[0].history[:1]) if query is own[0] else Proposal() for query in own
                    ]
                },
            )()
        )


@given(strategies.narrowed(small_queries(CONTEXT)))
def test_verified_keeps_to_any_filter(query):
    (proposal,) = Verified().generate([query], CONTEXT)
    assert all(set(own.removed) <= set(query.removable_items) for own in proposal.candidates)


@settings(max_examples=15)
@given(strategies.datasets())
def test_queries_exist_for_any_log(data):
    context = small_context("ease", data)
    queries = small_queries(context)
    scores = model_of(context).score(np.arange(data.n_users))
    scores[data.train.users, data.train.items] = -np.inf
    best = np.sort(np.c_[scores, np.full(data.n_users, -np.inf)])[:, -2:]
    firsts = {query.user: query.recommended for query in queries}
    for user, (second, first) in enumerate(best):
        if first > second + 1e-5:
            assert firsts[user] == scores[user].argmax()
        elif first == second:
            assert user not in firsts
