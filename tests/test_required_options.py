"""Options that have no default, and registered classes that have no options."""

import json
import runpy
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from attrs import field, frozen, validators
from samples import plugin

import cfxkit
from cfxkit.cli import main
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.schema import pipeline_schema
from cfxkit.testing import check_component, checks_for

SOURCE = '''
from pathlib import Path

from attrs import frozen, validators

import cfxkit


@frozen
class Damped:
    """Co-occurrence, damped by the number in a file."""

    scale: float = cfxkit.option(1.0, "A factor.", validators.gt(0), validators.le(10))
    damping: Path = cfxkit.option(cfxkit.REQUIRED, "A file with one number.")

    offers = frozenset({"what-if", "influence", "gradient"})

    def fit(self, context):
        data = context.data
        seen = data.train.matrix(data.n_items)
        damping = float(self.damping.read_text())
        weights = (seen.T @ seen).multiply(self.scale * data.item_counts.clip(1) ** -damping)
        return cfxkit.LinearModel(data, weights.astype("float32").tocsr())

    def load(self, folder, data):
        return cfxkit.LinearModel(data, cfxkit.LinearModel.read_weights(folder, data))
'''


@pytest.fixture
def damped():
    Path("damped.py").write_text(SOURCE)
    Path("damping.txt").write_text("0.5")
    return runpy.run_path("damped.py")["Damped"]


@pytest.fixture
def registry(damped):
    return Registry.with_plugins([plugin(recommenders={"damped": damped})])


def test_the_listing_marks_a_required_option(registry, monkeypatch, capsys):
    monkeypatch.setattr("cfxkit.cli.commands.Registry", lambda: registry)
    assert main(["plugins"]) == 0
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert "damping (path, required) A file with one number." in lines
    assert "scale = 1.0 (number) A factor." in lines


@pytest.mark.parametrize(
    ("recommender", "valid"),
    [
        ({"use": "damped", "damping": "damping.txt"}, True),
        ({"use": "damped", "damping": "damping.txt", "scale": 10}, True),
        ({"use": "damped", "damping": "damping.txt", "scale": 0}, False),
        ({"use": "damped", "damping": "damping.txt", "scale": 11}, False),
        ({"use": "damped"}, False),
        ("damped", False),
    ],
)
def test_the_schema_knows_required_options_and_bounds(registry, recommender, valid):
    schema = pipeline_schema(registry)["definitions"]["recommender"]
    assert jsonschema.Draft7Validator(schema).is_valid(recommender) == valid


def test_the_schema_has_the_bound_of_a_plain_attrs_field():
    @frozen
    class Plain:
        size: int = field(default=2, validator=validators.ge(1))

    registry = Registry.with_plugins([plugin(cohorts={"plain": Plain})])
    schema = jsonschema.Draft7Validator(pipeline_schema(registry)["definitions"]["cohort"])
    assert [schema.is_valid({"use": "plain", "size": size}) for size in (0, 1)] == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "recommender.damping: missing. A file with one number."),
        ({"damping": "gone.txt"}, "recommender.damping: no such file"),
        ({"damping": 3}, "recommender.damping: expected path, got 3"),
    ],
)
def test_a_missing_or_wrong_value_is_named(damped, pipeline, options, message):
    with pytest.raises(cfxkit.InputError, match=message):
        cfxkit.check(pipeline | {"recommender": {"use": damped, **options}})


def test_the_conformance_kit_needs_an_instance_and_names_the_option(damped):
    with pytest.raises(TypeError, match="'damping'"):
        checks_for(damped)
    check_component(damped(damping=Path("damping.txt")))


def test_a_run_answers_questions_with_its_required_file_and_without(damped, pipeline, capsys):
    pipeline["recommender"] = {"use": "damped.py:Damped", "damping": "damping.txt"}
    pipeline["users"] = {"ids": ["u1"]}
    (explanation,) = cfxkit.run(pipeline, out="out").explanations

    questions = cfxkit.Questions("out", plugins=["damped.py"])
    assert questions.recommend("u1").items[0] == explanation.recommended

    Path("damping.txt").unlink()
    assert main(["explain", "out", "--user", "u1", "--plugin", "damped.py", "--json"]) == 0
    (shown,) = json.loads(capsys.readouterr().out)["explanations"]
    assert shown["recommended"] == explanation.recommended


class FirstTwo:
    """The first two users."""

    def members(self, context):
        return np.arange(2)


def test_a_hook_may_register_a_class_that_is_no_attrs_class(pipeline):
    plugins = [plugin(cohorts={"first-two": FirstTwo})]
    plan = cfxkit.check(pipeline | {"users": {"cohorts": ["first-two"]}}, plugins=plugins)
    assert plan.cohorts == {"first-two": 2}
    with pytest.raises(cfxkit.InputError, match="takes options only if it is an attrs class"):
        cfxkit.check(pipeline | {"users": {"cohorts": [{"use": "first-two", "size": 3}]}}, plugins=plugins)


def test_a_hook_must_register_a_class():
    with pytest.raises(cfxkit.InputError, match="'first-two' is not a class"):
        Registry.with_plugins([plugin(cohorts={"first-two": FirstTwo()})])
