"""What a third party's component can rely on."""

from importlib.metadata import EntryPoint, entry_points
from typing import ClassVar

import numpy as np
import pytest
from attrs import frozen
from samples import plugin

import cfxkit
from cfxkit import Candidate, Proposal
from cfxkit.registry import Registry


@frozen
class Newest:
    count: int = 1

    @cfxkit.per_user
    def generate(self, query, context):
        return Proposal((Candidate(tuple(query.history[-self.count :])),))


@frozen
class ByPopularity:
    offers: ClassVar = frozenset()

    def fit(self, context):
        return self.load(None, context.data)

    def load(self, folder, data):
        return PopularityModel(data.popularity)


@frozen
class PopularityModel:
    popularity: np.ndarray

    def score(self, users):
        return np.tile(self.popularity, (len(users), 1))

    def save(self, folder):
        pass


@frozen
class FirstItem:
    def per_user(self, outcomes, context):
        return np.array([outcome.chosen.removed[0] for outcome in outcomes])


def run_with(pipeline, generate):
    generator = frozen(type("Custom", (), {"generate": generate}))
    pipeline["recommender"], pipeline["methods"] = "pop", {"m": {"generator": "custom"}}
    mine = plugin(recommenders={"pop": ByPopularity}, counterfactual_generators={"custom": generator})
    return cfxkit.run(pipeline, plugins=[mine])


def test_a_recommender_a_generator_and_a_metric_from_outside(pipeline):
    pipeline |= {"recommender": "pop", "methods": {"new": {"generator": {"use": "newest", "count": 2}}}}
    pipeline["evaluate"] = {"metrics": ["first"]}
    mine = plugin(
        recommenders={"pop": ByPopularity},
        counterfactual_generators={"newest": Newest},
        bias_metrics={"first": FirstItem},
    )
    run = cfxkit.run(pipeline, plugins=[mine])
    histories = pipeline["data"]["interactions"].groupby("user")["item"].agg(list)
    assert [row.removed for row in run.explanations] == [
        histories[row.user][-4:-2] for row in run.explanations
    ]
    assert run.metric("new", "first").value == pytest.approx(
        np.mean([int(r.removed[0][1:]) for r in run.explanations])
    )
    assert run.metric("model:pop", "hr@10").value == run.metric("model:popularity", "hr@10").value


def test_a_missing_capability_is_refused_naming_what_would_fit(pipeline):
    pipeline["recommender"] = "pop"
    with pytest.raises(
        cfxkit.InputError, match=r"needs influence.*that do: als.*neumf.*fit 'pop': top-popular"
    ):
        cfxkit.check(pipeline, plugins=[plugin(recommenders={"pop": ByPopularity})])


def test_a_check_that_the_recommender_lacks_is_refused(pipeline):
    pipeline |= {"recommender": "pop", "evaluate": {"verify": "refit"}}
    with pytest.raises(cfxkit.InputError, match=r"evaluate\.verify: the recommender does not offer refit"):
        cfxkit.check(pipeline, plugins=[plugin(recommenders={"pop": ByPopularity})])


def test_two_components_of_one_name_are_an_error(pipeline):
    with pytest.raises(cfxkit.InputError, match="each offer a counterfactual-generator named 'accent'"):
        cfxkit.check(pipeline, plugins=[plugin(counterfactual_generators={"accent": Newest})])


def test_a_broken_plugin_harms_only_what_uses_it():
    registry = Registry([EntryPoint("broken", "no_such_module", "cfxkit"), *entry_points(group="cfxkit")])
    assert registry.find("recommender", "neumf").package == "cfxkit_recbole"
    with pytest.raises(LookupError, match="no_such_module failed to load"):
        registry.find("recommender", "from-the-broken-one")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda queries, context: 1 / 0, "'custom' of .* failed: division by zero"),
        (lambda queries, context: [], "0 answers for 60 users"),
        (lambda queries, context: [None] * len(queries), "must answer with a Proposal"),
        (lambda queries, context: context.influence(None, None), "must list it in its `needs`"),
        (lambda queries, context: [Proposal((Candidate((q.recommended,)),)) for q in queries], "removable"),
        (
            lambda queries, context: [Proposal((Candidate((q.history[0],), q.history[1]),)) for q in queries],
            "unseen",
        ),
    ],
)
def test_a_faulty_component_is_caught(pipeline, answer, message):
    with pytest.raises(cfxkit.ComponentError, match=message):
        run_with(pipeline, lambda self, queries, context: answer(queries, context))


def test_a_failed_user_is_marked_and_tried_again_next_time(pipeline):
    answers = [Proposal(exhausted=True), Proposal(error="the server is down")]

    def generate(self, queries, context):
        return [answers[-1]] * len(queries)

    first = run_with(pipeline, generate).explanations[0]
    assert first.status == "error"
    assert "the server is down" in first.text
    answers.pop()
    assert run_with(pipeline, generate).explanations[0].status == "budget_exhausted"
