"""Times come out in their true order, or get a message that names the ambiguity and its fix."""

import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from samples import by_id, dataset

import cfxkit
from cfxkit import InputError


def log(**columns):
    """Each column lists its values oldest first. The log has them newest first."""
    size = len(next(iter(columns.values())))
    frame = pd.DataFrame({"user": "a", "item": [f"i{at}" for at in range(size)], **columns})
    return frame.iloc[::-1]


def saved(frame, name="log.csv"):
    writers = {
        ".csv": lambda: frame.to_csv(name, index=False),
        ".jsonl": lambda: frame.to_json(name, orient="records", lines=True),
        ".parquet": lambda: frame.to_parquet(name, index=False),
        ".xlsx": lambda: frame.to_excel(name, index=False),
    }
    writers[Path(name).suffix]()
    return Path(name)


def order(source, **options):
    data = dataset(source, split="none", **options)
    return [int(item[1:]) for item in by_id(data, data.train)["a"]]


ISO = ["2022-12-25", "2023-01-05", "2023-02-03"]
OLDEST_FIRST = {
    "ddmmyyyy": ["25122022", "05012023", "03022023"],
    "ddmmyyyy without its zero": [25122022, 5012023, 3022023],
    "mmddyyyy": ["12252022", "01052023", "02032023"],
    "yyyymmdd": [20221225, 20230105, 20230203],
    "ddmmyy": ["251298", "050199", "030200"],
    "mmyyyy": ["122022", "012023", "022023"],
    "month and year": ["12.2022", "01.2023", "02.2023"],
    "compact with a time": ["25122022235900", "05012023080000", "05012023090000"],
    "compact, some with a time": ["20221225235900", "20230105", "202302030800"],
    "compact before a clock": ["25122022 23:00", "15012023 090000", "03022023_0800"],
    "oracle": [
        "25-DEC-22 11.10.05.000000 PM",
        "05-JAN-23 09.00.00.000000 AM",
        "05-JAN-23 01.00.00.000000 PM",
    ],
    "go": ["2023-01-05 12:00:00 +0100 CET", "2023-01-05 11:30:00 +0000 UTC"],
    "file names": ["2022-12-25-23-10-05", "2023_01_05 09:00", "2023:02:03 08:00:00"],
    "basic iso": ["20230105T080000Z", "20230105T090000Z", "20230105T083000-0200"],
    "seconds and milliseconds": [1600000000000, 1650000000, 1700000000000],
    "every unit": [1600000000000000000, 1610000000000000, 1620000000000, 1630000000],
    "fractions of seconds": [1600000000.25, 1600000000.5, 1600000000750],
    "serials": [44920.5, 44931, 44960.25],
    "serials among dates": ["44920", "2023-01-05", "44960"],
    "unix times among dates": ["2020-01-01", "1650000000", "2023-01-05"],
    "counters": [0, 45000, 900000, 30000000, 5000000000],
    "two-digit years": ["12/25/99", "1/5/00", "2/3/00"],
    "two-digit years first": ["98/12/25", "99/01/05", "00/02/03"],
    "year first with slashes": ["2022/12/25 9:00", "2023/1/5 10:00", "2023/2/3 8:00"],
    "am and pm": ["1/25/2023 12:05 AM", "1/25/2023 9:00 am", "1/25/2023 12:05 PM", "1/25/2023 1 p.m."],
    "narrow space": ["Jan 5, 2023, 9:00\u202fAM", "Jan 5, 2023 at 1:00\u202fPM", "Jan 5, 2023 2:00:01 PM"],
    "offsets": ["2023-01-05T12:00+05:30", "2023-01-05T07:00Z", "2023-01-04 23:30-0800"],
    "offsets from gmt": ["2023-01-05 12:00 GMT+2", "2023-01-05 11:00 UTC", "2023-01-05 10:00 UTC-02:00"],
    "zone names": ["2023-01-05 15:00 CET", "2023-01-05 10:00 EST", "2023-01-05 08:00 PST"],
    "one unknown zone": ["2023-01-05 08:00 IST", "2023-01-05 10:00 IST", "2023-01-06 08:00 IST"],
    "javascript": [
        "Thu Jan 05 2023 12:00:00 GMT+0100 (Central European Time)",
        "Thu Jan 05 2023 07:00:00 GMT-0500 (Eastern Standard Time)",
        "Fri Feb 03 2023 01:00:00 GMT+0000 (UTC)",
    ],
    "ctime": ["Sun Dec 25 23:00:00 +0000 2022", "Thu Jan  5 08:00:00 2023", "Sat Feb 04 07:00:00 UTC 2023"],
    "web server": ["25/Dec/2022:10:00:00 +0100", "05/Jan/2023:09:00:00 +0100", "05/Jan/2023:10:00:00 +0100"],
    "month names": ["25-Dec-22", "January 5th, 2023", "Friday, 3 February 2023", "Oct 2023"],
    "sas": ["25DEC2022:10:00:00", "05JAN2023:09:00:00", "03FEB2023:08:00:00"],
    "amazon": ["12 25, 2022", "01 5, 2023", "02 3, 2023"],
    "dotted clock": ["25.12.2022 9.05", "25.12.2022 10.00.30", "05.01.2023 08.00"],
    "japanese": ["2022年12月25日", "2023年1月5日 9:00", "2023年2月3日"],
    "a month of two-digit years": [f"{day:02}/12/22" for day in range(1, 32)] + ["05/01/23"],
}


@pytest.mark.parametrize("times", OLDEST_FIRST.values(), ids=OLDEST_FIRST)
def test_usual_spellings_come_out_in_order(times):
    frame = log(date=times)
    assert order(saved(frame)) == order(frame) == list(range(len(times)))


@pytest.mark.parametrize(
    ("times", "date_format"),
    [
        (["22-12-25", "23-01-05", "23-02-03"], "%y-%m-%d"),
        (["22/12/25", "23/01/05", "23/02/03"], "%y/%m/%d"),
        (["25/12/22 9:00 PM", "05/01/23 9:00 AM", "05/01/23 1:00 PM"], "%d/%m/%y"),
        ([2512202223, 1501202309, 302202308], "%d%m%Y%H"),
        ([221225, 230105, 230203], "%y%m%d"),
        ([5012023, 3022023, 1032023], "%d%m%Y"),
        (["01/05/2023", "02/03/2023", "03/01/2023"], "%m/%d/%Y"),
    ],
)
def test_an_ambiguity_is_named_with_the_format_that_settles_it(times, date_format):
    for source in (saved(log(date=times)), log(date=times)):
        with pytest.raises(InputError, match=f'first, and the order depends.*date_format.*"{date_format}"'):
            order(source)
        assert order(source, date_format=date_format) == [0, 1, 2]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["25/01/2023", "26/01/2023", "01/27/2023"], "'01/27/2023' is not a number or date like the others"),
        (["25122022", "26122022", "31022023"], "'31022023' is not a date like the others"),
        (["25.12", "05.01", "03.02"], "with its year"),
        (["Dec 25", "Jan 5", "Feb 3"], "with its year"),
        (["2023-01-05", "2023-01-06", "today"], "'today'"),
        (["23:00", "08:00", "09:00"], "has no date"),
        (["2023-01-05 25:61", "2023-01-06", "2023-01-07"], "no valid time of day"),
        (["1.67E+12", "1.68E+12", "1.68E+12"], "rounded by a spreadsheet"),
        (["2023-01-05 10:00 IST", "2023-01-05 09:00 UTC", "2023-01-06"], "unknown or ambiguous"),
        (["2023-01-05 10:00+02:00", "2023-01-05 09:00", "2023-02-06"], "has no time zone"),
        ([1600000000000, 1650000000, 17], "'17' is in no known unit"),
    ],
)
def test_times_that_give_no_order_are_refused(times, message):
    with pytest.raises(InputError, match=message):
        order(saved(log(date=times)))


def test_numbers_can_be_declared_plain():
    assert order(log(date=[3022023, 5012023, 25122022]), date_format="number") == [0, 1, 2]


@pytest.mark.parametrize(
    "header",
    [
        "order_date",
        "purchased_at",
        "event_time",
        "ts",
        "unixReviewTime",
        "InvoiceDate",
        "t_dat",
        "date_added",
        "timestamp_ms",
        "Datum",
        "created_utc",
        "viewedOn",
        "click_timestamp",
        "transaction_date",
        "day",
        "when",
        "last_played_at",
        "start_time",
    ],
)
def test_usual_headers_are_found(header):
    assert order(saved(log(**{header: ISO}))) == [0, 1, 2]
    assert order(log(**{header: [1600000000, 1650000000, 1700000000], "price": [3, 2, 1]})) == [0, 1, 2]


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet", "log.xlsx"])
def test_a_time_under_another_header_is_asked_about(name):
    frame = log(release=ISO)
    path = saved(frame, name)
    with pytest.raises(InputError, match=r'looks like a time.*timestamp = "release".*timestamp = "none"'):
        order(path)
    assert order(path, columns={"timestamp": "release"}) == [0, 1, 2]
    assert order(path, columns={"timestamp": "none"}) == [2, 1, 0]


def test_times_without_a_header_are_asked_about():
    Path("log.csv").write_text("a,i1,1650000000\na,i0,1600000000\n")
    with pytest.raises(InputError, match="timestamp = 2"):
        order(Path("log.csv"), columns={"user": 0, "item": 1})
    with pytest.raises(InputError, match="looks like a time"):
        order(log(price=[1, 2, 3]).set_axis(pd.to_datetime(ISO)))


def test_two_times_are_asked_about_unless_one_is_the_event_s():
    with pytest.raises(InputError, match=r"could be 'order_date'.* or 'review_date'"):
        order(log(order_date=ISO, review_date=ISO))
    assert order(log(ship_date=ISO[::-1], order_date=ISO)) == [0, 1, 2]


def test_durations_and_long_ids_are_no_times():
    frame = log(watch_time=[10, 20, 30], order_id=[1600000001, 1600000002, 1600000003], price=[9.5, 12.25, 1])
    assert order(frame) == [2, 1, 0]


DAYS = ["25/12/2022", "05/01/2023", "05/01/2023"]


@pytest.mark.parametrize(
    "columns",
    [
        {"date": DAYS, "time": ["11:00 PM", "9:00 AM", "1:00 PM"]},
        {"order_time": ["23:00:00", "09:00:00", "13:00:00"], "order_date": DAYS},
        {"date": [20221225, 20230105, 20230105], "time": [2300, 900, 1300]},
        {"date": [44920, 44931, 44931], "time": [0.9, 0.25, 0.5]},
        {"date": DAYS, "time": ["23:00Z", "12:00+05:00", "08:00Z"]},
        {"date": DAYS, "time": ["11:00", "9:00", "1:00"], "AM/PM": ["PM", "AM", "PM"]},
        {"date": DAYS, "hour": [23, 9, 9], "minute": [0, 5, 30]},
        {"timestamp": [None] * 3, "order_date": DAYS, "order_hour": [23, 9, 13]},
        {"day": [25, 5, 3], "month": ["Dec", "Jan", "Feb"], "year": [2022, 2023, 2023]},
        {"year": [2022, 2023, 2023], "month": [12, 1, 1], "day": [25, 5, 5], "hour": [23, 9, 13]},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_a_time_in_several_columns(columns):
    assert order(saved(log(**columns))) == order(log(**columns)) == [0, 1, 2]


def test_a_workbook_s_dates_and_times_of_day():
    book = openpyxl.Workbook()
    book.active.append(["user", "item", "Date", "Time"])
    for item, day, hour in (("i2", 5, 13), ("i0", 4, 23), ("i1", 5, 9)):
        book.active.append(["a", item, datetime.date(2023, 1, day), datetime.time(hour)])
    book.save("log.xlsx")
    assert order(Path("log.xlsx")) == [0, 1, 2]


def test_init_writes_down_the_choice_of_times():
    cfxkit.init(saved(log(date=DAYS, time=["23:00", "09:00", "13:00"])), out="two.toml")
    assert 'timestamp = "date + time"' in Path("two.toml").read_text()
    assert order(Path("log.csv"), columns={"timestamp": "date + time"}) == [0, 1, 2]
    with pytest.raises(InputError, match="--timestamp none"):
        cfxkit.init(saved(log(release=ISO)), out="none.toml")
    cfxkit.init("log.csv", columns={"timestamp": "none"}, out="none.toml")
    assert 'timestamp = "none"' in Path("none.toml").read_text()


@pytest.mark.parametrize("later", [[1700000000, 1710000000], ["2023-12-01", "2024-01-01"], [1, 2]])
def test_split_files_share_one_order_whatever_their_units(later):
    train = pd.DataFrame({"user": "a", "item": ["i1", "i0"], "date": [1650000000000, 1600000000000]})
    test = pd.DataFrame({"user": "a", "item": ["i3", "i2"], "date": later[::-1]})
    assert order(train, test=test) == [0, 1, 2, 3]
