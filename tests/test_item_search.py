"""Items are found by what people type."""

import json

import attrs
import pytest
from samples import from_histories, taste_items, taste_log

import cfxkit
from cfxkit.cli import main
from cfxkit.data.lookup import find_item, search_items

TITLES = {
    "1": "Pulp Fiction (1994)",
    "2": "Godfather: Part II, The (1974)",
    "3": "Godfather, The (1972)",
    "4": "Superman (1978)",
    "5": "Upside Down (2012)",
    "6": "Up in the Air (2009)",
    "7": "Up (2009)",
    "8": "300 (2007)",
    "300": "Quiz Show (1994)",
    "9": "Amélie (Fabuleux destin d'Amélie Poulain, Le) (2001)",
    "10": "Schindler's List (1993)",
    "11": "Hamlet (1948)",
    "12": "Hamlet (1996)",
    "13": "1408 (2007)",
    "14": "七人の侍",
    "15": "Avventura, L' (1960)",
}


@pytest.fixture(scope="module")
def data():
    plain = from_histories({"a": list(TITLES), "b": ["2", "4", "5", "12"]})
    return attrs.evolve(plain, titles=[TITLES[item] for item in plain.item_ids])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the godfather", ["3", "2"]),
        ("the godfather part ii", ["2"]),
        ("UP", ["7", "6", "5", "4"]),
        ("300", ["8", "300"]),
        ("amelie", ["9"]),
        ("schindlers", ["10"]),
        ("hamlet", ["12", "11"]),
        ("fiction pulp", ["1"]),
        ("pulp ficton", ["1"]),
        ("侍", ["14"]),
        ("qwzx", []),
        ("?", []),
    ],
)
def test_matches_are_ranked(data, text, expected):
    assert [data.item_ids[item] for item in search_items(data, text, 10)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pulp fiction", "1"),
        ("The Godfather", "3"),
        ("godfather", "3"),
        ("up", "7"),
        ("hamlet 1948", "11"),
        ("300", "300"),
        ("300 (2007)", "8"),
        ("l'avventura", "15"),
    ],
)
def test_a_whole_title_names_its_item(data, text, expected):
    assert data.item_ids[find_item(data, text)] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hamlet", "Several items are called 'hamlet'. Give one of these IDs: 12 for .*, 11 for"),
        ("pulp", "Unknown item 'pulp'. Give one of these IDs: 1 for"),
        ("1408", "Unknown item '1408'. Give one of these IDs: 13 for"),
    ],
)
def test_an_unclear_name_is_never_guessed(data, text, message):
    with pytest.raises(cfxkit.InputError, match=message):
        find_item(data, text)


def test_the_terminal_offers_the_title_that_an_id_could_be(capsys):
    items = taste_items()
    items.loc[items["item"] == "i1", "title"] = "I44 (2007)"
    pipeline = {"recommender": "ease", "users": {"ids": ["u7"]}, "methods": {"m": {"generator": "because"}}}
    run = cfxkit.run(pipeline, interactions=taste_log(), items=items)
    assert main(["explain", str(run.folder), "--user", "u7", "--item", "i44", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["why"]["recommended"] == "i44"
    assert "give its ID: i1 for “I44 (2007)”" in printed.err
