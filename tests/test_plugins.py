"""What a third party's component can rely on."""

import re
import sys
from importlib.metadata import EntryPoint, entry_points
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from attrs import frozen
from samples import plugin

import cfxkit
from cfxkit import Candidate, Proposal
from cfxkit.pipeline.registry import Registry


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
    rows = [row for row in run.explanations if row.recommended]  # a tie is no recommendation
    assert len(rows) > 30
    assert [row.removed for row in rows] == [histories[row.user][-4:-2] for row in rows]
    first_items = [int(row.removed[0][1:]) for row in rows]
    assert run.metric("new", "first").value == pytest.approx(np.mean(first_items))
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
        (lambda queries, context: [], r"0 answers for \d+ users"),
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


def component(base=object, **members):
    return frozen(type("Faulty", (base,), members))()


def with_model(**methods):
    sound = {
        "score": lambda self, users: np.tile(np.arange(45.0), (len(users), 1)),
        "save": lambda self, folder: None,
    }
    model = type("Model", (), sound | methods)()
    return {"recommender": component(offers={"influence"}, fit=lambda *_: model, load=lambda *_: model)}


def in_method(**parts):
    return {"methods": {"m": {"generator": "accent", **parts}}}


def giving(answer):
    return lambda self, batch, *_: [answer] * len(batch)


FRAME = pd.DataFrame({"user": [1], "thing": [2]})
FAULTS = [
    ({"data": component(cfxkit.DataSource, read=lambda self: FRAME)}, "'data': The dataset .* cfxkit.Log"),
    ({"data": component(cfxkit.DataSource, read=lambda self: cfxkit.Log(FRAME))}, "lacks the column 'item'"),
    (
        {"users": {"cohorts": [component(members=lambda *_: np.ones(60, bool))]}},
        "'users': The cohort .* mask",
    ),
    ({"users": {"cohorts": [component(members=lambda *_: [-1])]}}, "distinct users"),
    (with_model(), "'train': The recommender .* lacks the method influence"),
    (
        with_model(influence=lambda *_: None, score=lambda *_: np.ones(45)),
        r"'train': The recommender .* \[users, all items\]",
    ),
    # The generator only passes the fault on.
    (
        with_model(influence=giving(np.ones((1, 1)))),
        r"'generate' of the method 'accent': The recommender .* \[items, history\]",
    ),
    (
        in_method(filters=[component(keep=giving([1, 0]))]),
        "'filter' of the method 'm': The history-filter .* boolean",
    ),
    (in_method(generator=component(generate=lambda *_: Proposal())), "per_user missing"),
    (in_method(generator=component(generate=lambda *_: [Proposal.of(["i3"])])), "integer"),
    (in_method(generator=component(generate=giving(Proposal(importance=[1.0])))), "a value for each item"),
    (in_method(generator=component(generate=lambda *_: sys.exit(1))), "SystemExit"),
    (
        in_method(selector=component(select=giving((1, 2)))),
        "'select' of the method 'm': .* must be a Candidate",
    ),
    ({"methods": {"m": {"ranker": component(rank=giving([1]), needs_reasons=False)}}}, "'rank' .* a Ranking"),
    (
        {
            "methods": {
                "m": {"reasons": component(cfxkit.ReasonSource, read=lambda *_: [cfxkit.Given(0, 0, "text")])}
            }
        },
        "'reasons' of the method 'm': The reason-source .* list of texts",
    ),
    (
        {"evaluate": {"metrics": [component(per_user=lambda *_: [1])]}},
        "'metrics': The bias-metric .* for each of",
    ),
    ({"evaluate": {"metrics": [component(per_user=giving(np.nan))]}}, "must be finite"),
    ({"evaluate": {"metrics": [component(per_user=giving([1, 2]))]}}, "needs the method summarise"),
    ({"evaluate": {"metrics": [component(per_user=giving(1), summarise=lambda *_: {}[0])]}}, "KeyError"),
]


@pytest.mark.parametrize(("changes", "message"), FAULTS)
def test_an_error_names_the_stage_the_component_and_its_plugin(pipeline, changes, message):
    with pytest.raises(cfxkit.ComponentError, match=message) as caught:
        cfxkit.run(pipeline | {"recommender": "ease"} | changes)
    assert re.match(r"In the stage .*: The [a-z-]+ 'Faulty' of \w+ failed: ", str(caught.value))


def test_a_component_that_shuffles_its_history_does_not_change_it_for_the_next(pipeline):
    def generate(self, queries, context):
        return [query.history.sort() or Proposal() for query in queries]

    pipeline |= {"recommender": "ease", "methods": {"new": {"generator": Newest()}}}
    alone = cfxkit.run(pipeline).explanations
    pipeline["methods"] = {"bad": {"generator": component(generate=generate)}, "new": {"generator": Newest()}}
    assert cfxkit.run(pipeline, overrides={"seed": 1}).explanations[60:] == alone
