"""Files as people really save them give the clean file's result, or a message that names the cause."""

import csv
import io
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import by_id, dataset

from cfxkit import InputError
from cfxkit_datasets import fields

CLEAN = "user_id,item_id,rating,timestamp\n1,10,4.5,300\n1,20,3,100\n2,10,5,250\n1,30,1,200\n"
BODY = CLEAN.partition("\n")[2]
WORDS = st.sampled_from(["1", "01", "é", "#4", "NA", "a b", "a,b", 'say "a"'])


def written(content, name="log.csv"):
    path = Path(name).absolute()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(content, **options):
    data = dataset(
        content if isinstance(content, pd.DataFrame) else written(content), split="none", **options
    )
    return by_id(data, data.train), data.train.ratings.tolist()


def with_times(*times):
    rows = [row.rpartition(",")[0] for row in BODY.splitlines()]
    return "user,item,rating,date\n" + "".join(
        f'{row},"{time}"\n' for row, time in zip(rows, times, strict=True)
    )


EXPECTED = ({"1": ["20", "30", "10"], "2": ["10"]}, [3, 1, 4.5, 5])
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "  "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "movielens 1m": BODY.replace(",", "::"),
    "movielens 100k": BODY.replace(",", "\t"),
    "recbole": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n" + BODY.replace(",", "\t"),
    "other names": "UserID,Movie ID,RATING,Time Stamp\n" + BODY,
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")),
    "old mac": CLEAN.replace("\n", "\r"),
    "old mac, indented": CLEAN.replace(",", " ").replace("\n", "\r "),
    "utf-16": CLEAN.encode("utf-16"),
    "title": "Ratings by user and item, March\n\n" + CLEAN,
    "padded title": "Ratings,,,\n,,,\n" + CLEAN,
    "comments": "# exported\n" + CLEAN + "# the end\n",
    "markdown fence": "```csv\n" + CLEAN + "```\n",
    "ids as floats": "user,item,rating,timestamp\n1.0,10.0,4.5,3\n1.0,20.0,3,1\n2.0,10.0,5,2\n1.0,30.0,1,2\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "spaces around": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + row.replace(",", '","') + '"\n' for row in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": "," + CLEAN.replace("\n", "\n0,")[:-2],
    "joined exports": CLEAN + CLEAN,
    "iso dates": with_times("2020-03-01", "2020-01-05T10:00:00Z", "2020-02-02", "2020-02-01 08:00+02:00"),
    "day first": with_times("01/03/2020", "25/01/2020", "02/02/2020", "03/02/2020"),
    "month first": with_times(
        "3/1/2020 1:00 PM", "1/25/2020 9:00 AM", "2/2/2020 9:00 AM", "3/1/2020 9:00 AM"
    ),
    "dotted dates": with_times("01.03.2020", "05.01.2020", "02.02.2020", "03.02.2020"),
    "month names": with_times("1 March 2020", "Jan 5, 2020", "2 Feb 2020", "3 Feb 2020"),
    "grouped digits": with_times("3,000,000", "1,000,000", "2,500,000", "2,000,000"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_ordinary_variations_read_the_same(content):
    assert read(content) == EXPECTED


@given(
    st.lists(st.tuples(WORDS, WORDS, st.integers(-(2**63), 9) | st.integers(2**62, 2**63 - 1)), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 40),
)
def test_what_csv_wrote_is_read_in_time_order_wherever_blocks_end(rows, separator, end, quoting, block):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows([("user", "item", "timestamp"), *rows])
    expected = {}
    for user, item, _ in sorted(rows, key=lambda row: row[2]):
        expected[user] = [*(seen for seen in expected.get(user, []) if seen != item), item]
    with mock.patch.multiple(fields, _CHARACTERS_AT_ONCE=block, _ROWS_AT_ONCE=2, _FIELDS_AT_ONCE=block):
        assert read(text.getvalue())[0] == expected


def test_columns_by_name_and_by_position():
    assert (
        read("who,what,stars,when\n" + BODY, columns={"user": "who", "item": "What", "timestamp": "when"})
        == EXPECTED
    )
    for content in (BODY, "who,what,stars,when\n" + BODY):
        assert read(content, columns={"user": 0, "item": 1, "rating": 2, "timestamp": 3}) == EXPECTED
    assert read("B01,ann\nB02,ann\n", columns={"item": 0, "user": 1})[0] == {"ann": ["B01", "B02"]}


def test_dataframes_read_like_files():
    frame = pd.read_csv(written(CLEAN))
    assert read(frame) == EXPECTED
    assert read(frame.astype(float).set_index("user_id")) == EXPECTED
    assert (
        read(frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s")).set_axis([7] * 4)) == EXPECTED
    )
    assert read(frame.astype(str).astype("category")) == EXPECTED
    assert frame.equals(pd.read_csv(written(CLEAN)))


def test_ids_stay_as_written():
    assert read("user,item\n007,NA\n7,1.0\n7,null\n")[0] == {"7": ["1.0", "null"], "007": ["NA"]}


def test_a_date_format_settles_ambiguous_dates():
    content = with_times("01/03/2020", "05/01/2020", "02/02/2020", "03/02/2020")
    with pytest.raises(InputError, match=r"row 2: .*day or its month first"):
        read(content)
    assert read(content, date_format="%d/%m/%Y") == EXPECTED


REFUSED = {
    "": "is empty",
    "user,item\n": "no interactions",
    "who,what\nann,x\n": "its columns are 'who', 'what'",
    "who,what\n1,2\n": "cannot tell which column is the user",
    "1,2,978300760\n": "it has no header",
    "user_id,item_id,movie_id\n1,2,3\n": "could be 'item_id'",
    "just words\n" + "x\n" * 99: "found no columns",
    "PK\x03\x04\x00\x00": "not a text file",
    CLEAN + "3,,2,1\n": "row 6: the item is missing",
    CLEAN + "3,7,good,1\n": "row 6: the rating 'good' is not a number",
    CLEAN + "3,7,2,\n": "row 6: the timestamp '' gives no time",
    CLEAN + "3,7,2,soon\n": "row 6: the timestamp 'soon'",
    CLEAN + '3,7,"1,234",1\n': "decimal comma or a thousands separator",
    CLEAN + "3,7,2,5,1\n": "row 6: more fields",
    CLEAN + "3,7,2,1\n" * 300 + "3,7,2,5,1,1,1\n": "row 306: more fields",
    CLEAN + '3,"7,2,5\n4,8,2,5\n': "quote is not closed",
}


@pytest.mark.parametrize(("content", "message"), REFUSED.items(), ids=REFUSED.values())
def test_unclear_files_are_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "title"),
    [
        (
            "10::Misérables, Les (1995)::Drama|War\n20::B::Drama\n".encode("latin-1"),
            {},
            "Misérables, Les (1995)",
        ),
        ("10|Léon (1994)|01-Jan-1994||0|1\n20|B, The|||0|0\n".encode("latin-1"), {}, "Léon (1994)"),
        ('movieId,title\n10,"Up, ""Up""\nand away"\n', {}, 'Up, "Up" and away'),
        ('item_id:token\ttitle:token\n10\t"Weird Al" live\n20\t"Open\n', {}, '"Weird Al" live'),
        ("id;name\n10;Брат\n".encode("cp1251"), {"encoding": "cp1251"}, "Брат"),
        ("key,label\n10,七人の侍\n", {"item_columns": {"item": "key", "title": "label"}}, "七人の侍"),
    ],
)
def test_titles(content, options, title):
    data = dataset(written(CLEAN), items=written(content, "items.csv"), **options)
    assert (data.titles[0], data.titles[2]) == (title, "")


def test_items_that_match_nothing_are_refused():
    with pytest.raises(InputError, match="No ID in the items table"):
        dataset(written(CLEAN), items=written("item,title\ntt1,A\n", "items.csv"))
