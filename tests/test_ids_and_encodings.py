"""An ID is one ID however a tool rewrote it, and titles are never garbled in silence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import by_id, dataset

from cfxkit import InputError


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def histories(source, **options):
    data = dataset(source, split="none", **options)
    return by_id(data, data.train)


@pytest.mark.parametrize("seven", ["7.0", "7.00", "7,0", "7.000000000000000000e+00"])
def test_a_whole_number_is_one_id_in_every_form(seven):
    frame = pd.DataFrame({"user": ["1", "1", "1.0", "2.0"], "item": ["7", "8", seven, seven]})
    frame.to_csv("log.csv", index=False)
    frame.to_json("log.jsonl", orient="records", lines=True)
    frame.to_parquet("log.parquet")
    frame.to_excel("log.xlsx", index=False)
    for source in (frame, *Path().glob("log.*")):
        assert histories(source) == {"1": ["8", "7"], "2": ["7"]}


def test_ids_with_one_spelling_stay_as_written():
    log = written("log.csv", "user,item\n007,1.1\n7,1.10\n7,2.0\n7,1e3\n7,1000\n")
    assert histories(log) == {"7": ["1.10", "2.0", "1e3", "1000"], "007": ["1.1"]}


@pytest.mark.parametrize(
    ("in_log", "elsewhere"), [("7.0", "7"), ("7", "7.0"), ("007", "7"), ("7", "007"), ("100000", "1e+05")]
)
def test_ids_match_between_files(in_log, elsewhere):
    data = dataset(
        written("log.csv", f"user,item\n{in_log},x\nb,{in_log}\n"),
        test=written("test.csv", f"user,item\n{elsewhere},{elsewhere}\n"),
        items=written("items.csv", f"item,title\n{elsewhere},Seven\nx,Other\n"),
        descriptions=written("plots.csv", f"item,plot\n{elsewhere},Sins\n"),
    )
    assert (data.n_users, data.n_items) == (2, 2)
    (held_out,) = data.test.items
    assert (data.titles[held_out], data.descriptions[held_out]) == ("Seven", "Sins")


@pytest.mark.parametrize("rounded", ["9.78044E+12", "9,78E+12", "1E+15", "1.23457e+08", "9007199254740992.0"])
def test_rounded_ids_are_refused(rounded):
    with pytest.raises(InputError, match=r"log.csv, row 3: the item .* rounded number"):
        histories(written("log.csv", f"user;item\na;1\na;{rounded}\n"))
    with pytest.raises(InputError, match=r"items.csv, row 3: the item .* rounded number"):
        histories(
            written("log.csv", "user;item\na;1\n"),
            items=written("items.csv", f"item;title\n1;A\n{rounded};B\n"),
        )


def test_floats_too_long_to_be_exact_are_refused():
    frame = pd.DataFrame({"user": "a", "item": [1.0, 2.0**53 + 2]})
    frame.to_parquet("log.parquet")
    frame.to_excel("log.xlsx", index=False)
    written("log.jsonl", '{"user": "a", "item": 9007199254740994.0}')
    narrow = frame.assign(item=np.float32([1, 2**24 + 2]))
    for source in (frame, narrow, *Path().glob("log.*")):
        with pytest.raises(InputError, match="rounded number"):
            histories(source)


def titles(content, **options):
    log = pd.DataFrame({"user": "a", "item": ["1", "2"]})
    return dataset(log, items=written("items.csv", content), **options).titles


@pytest.mark.parametrize("encoding", ["iso2022_jp", "utf-16-le", "utf-16", "shift_jis", "utf-8-sig", "utf-7"])
def test_a_named_encoding_is_used(encoding):
    content = "item,title\n1,七人の侍\n2,Ran\n".encode(encoding)
    assert titles(content, encoding=encoding) == ["七人の侍", "Ran"]


def test_no_other_encoding_is_tried_after_a_named_one():
    with pytest.raises(InputError, match="line 3: the byte 0xE9 is not valid utf-8"):
        titles("item,title\n1,Ran\n2,Léon\n".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("title", ["Amélie", "It\u2019s", "七人の侍", "Брат", "Łódź"])
def test_a_stray_byte_in_utf_8_is_named(title):
    with pytest.raises(InputError, match="line 3: the byte 0xE9 is not valid UTF-8"):
        titles(f"item,title\n1,{title}\n".encode() + b"2,L\xe9on\n")


def test_another_alphabet_is_not_read_as_western():
    with pytest.raises(InputError, match=r"data\.encoding"):
        titles("item,title\n1,Брат\n".encode("cp1251"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_western_text_needs_no_option(encoding):
    expected = ["L\u2019été… à São João", "„Fuß“ für 5 €"]
    assert titles("item,title\n1,{}\n2,{}\n".format(*expected).encode(encoding)) == expected
