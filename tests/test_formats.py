"""Data as it is published or exported, `cfxkit init`, and downloads."""

import functools
import hashlib
import json
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from samples import by_id, dataset, taste_log

import cfxkit
from cfxkit import InputError
from cfxkit.cli import main
from cfxkit_datasets import movielens

ODD_IDS = {"u0": "007", "u1": "NA", "u2": "7", "u3": "9007199254740993"}
LOG = taste_log(12).replace({"user": ODD_IDS, "item": {"i0": "Heat, the (1995)", "i1": "1e3"}})
LOG["timestamp"] = LOG["timestamp"][::-1].to_numpy() * 86400 + 10**9
DATED = LOG.assign(timestamp=pd.to_datetime(LOG["timestamp"], unit="s"))


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Notes")
        DATED.to_excel(book, sheet_name="Ratings", startrow=2, startcol=1, index=False)


WRITERS = {
    "a.csv.gz": lambda path: LOG.to_csv(path, index=False),
    "a.tsv.bz2": lambda path: LOG.to_csv(path, sep="\t"),
    "a.CSV.xz": lambda path: DATED.to_csv(path, sep=";"),
    "a.parquet": lambda path: DATED.astype({"item": "category"}).to_parquet(path),
    "indexed.pq": lambda path: LOG.set_index("user").to_parquet(path),
    "a.jsonl": lambda path: LOG.to_json(path, orient="records", lines=True),
    "a.jsonl.gz": lambda path: DATED.to_json(path, orient="records", lines=True, date_format="iso"),
    "array.json": lambda path: LOG.to_json(path, orient="records"),
    "indented.txt": lambda path: LOG.to_json(path, orient="records", indent=2),
    "a.xlsx": workbook,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_data(name):
    WRITERS[name](name)
    data = dataset(Path(name))
    assert data.fingerprint == dataset(LOG).fingerprint
    assert set(ODD_IDS.values()) <= set(data.user_ids)


@pytest.mark.parametrize("name", [*WRITERS])
def test_a_file_cut_short_is_refused(name):
    WRITERS[name](name)
    Path(name).write_bytes(Path(name).read_bytes()[:-30])
    with pytest.raises(InputError, match=name):
        dataset(Path(name))


def test_numbers_as_ids_keep_their_digits():
    ids = [9007199254740993, 7]
    Path("a.jsonl").write_text("".join(json.dumps({"user": user, "item": 1.0}) + "\n" for user in ids))
    pd.DataFrame({"user": ids, "item": 1.0}).to_parquet("a.parquet")
    for name in ("a.jsonl", "a.parquet"):
        assert (dataset(Path(name)).user_ids, dataset(Path(name)).item_ids) == (
            ["7", "9007199254740993"],
            ["1"],
        )
    Path("a.jsonl").write_text('{"user": 1, "item": 1}\n\n{"item": 2}')
    with pytest.raises(InputError, match="row 3: the user is missing"):
        dataset(Path("a.jsonl"))


def test_two_sheets_of_interactions_must_be_told_apart():
    with pd.ExcelWriter("two.xlsx") as book:
        LOG.to_excel(book, sheet_name="2025")
        LOG[:9].to_excel(book, sheet_name="2026")
    with pytest.raises(InputError, match=r"sheets 2025, 2026.*data\.sheet"):
        dataset(Path("two.xlsx"))
    assert len(dataset(Path("two.xlsx"), sheet="2026", split="none").train.items) == 9


def test_dropped_rows_are_counted_by_cause(pipeline, capsys):
    rows = [
        "user,item,rating",
        "a,x,5",
        "a,x,4",
        "",
        "a,y,5",
        "b,x,5",
        "b,y,5",
        "b,z,1",
        "user,item,rating",
        "c,x,5",
    ]
    Path("log.csv").write_text("\n".join(rows))
    pipeline |= {"data": {"interactions": "log.csv", "min_rating": 3, "k_core": 2}, "recommender": "ease"}
    run = cfxkit.run(pipeline, progress=True)
    assert run.manifest["dropped"] == {
        "skipped as empty, comments or repeated headers": 2,
        "merged into a later one of the same user and item": 1,
        "dropped by min_rating": 1,
        "dropped by k_core": 1,
    }
    for shown in (capsys.readouterr().err, (run.folder / "report.html").read_text("utf-8")):
        assert "1 row dropped by k_core." in shown


def test_an_existing_split_is_kept_and_never_leaks():
    parts = {"train": "a x,a y,b x", "valid": "a z,b y", "test": "b z,a x,c x,b y"}
    Path("log").mkdir()
    for name, pairs in parts.items():
        Path(f"log/log.{name}.inter").write_text(
            "user_id:token\titem_id:token\n" + pairs.replace(",", "\n").replace(" ", "\t")
        )
    files = {"validation": Path("log/log.valid.inter"), "test": Path("log/log.test.inter")}
    for data in (dataset(Path("log")), dataset(Path("log/log.train.inter"), **files)):
        assert [by_id(data, split) for split in (data.train, data.validation, data.test)] == [
            {"a": ["x", "y"], "b": ["x"]},
            {"a": ["z"], "b": ["y"]},
            {"a": [], "b": ["z"]},
        ]
        assert sorted(data.dropped.values()) == [1, 2]


def test_a_split_whose_files_write_time_differently():
    data = dataset(DATED[:40], test=LOG[40:].drop(columns=["timestamp", "rating"]))
    whole = dataset(LOG[:40], split="none")
    assert by_id(data, data.train) == by_id(whole, whole.train)


@pytest.mark.parametrize(
    ("source", "items", "users", "rows", "title"),
    [
        ("ml-100k", None, 943, 100_000, "Toy Story (1995)"),
        ("ml-1m", None, 6040, 1_000_209, "Misérables, Les (1995)"),
        ("ml-latest-small", None, 610, 100_836, "Toy Story (1995)"),
        ("ml-latest-small/ratings.csv", "descriptions/ml-latest-small.csv", 610, 100_836, "Toy Story (1995)"),
        ("causalx/ml-latest-small", None, 610, 100_836, "Toy Story (1995)"),
        ("causalx/Amazon_Books_small", None, 934, 25_278, "Water For Elephants"),
        ("causalx/Amazon_CDs_and_Vinyl_small", None, 471, 9255, "Born in the USA"),
        (
            "amazon-video-games-2018/interactions.csv",
            "amazon-video-games-2018/items.csv",
            50_546,
            440_264,
            "Fire Emblem: The Sacred Stones",
        ),
        (
            "amazon-raw/2018/Gift_Cards_5.json",
            "amazon-raw/2018/meta_Gift_Cards.json",
            458,
            2972,
            "Amazon eGift Card",
        ),
    ],
)
def test_published_data_loads(shared, source, items, users, rows, title):
    data = dataset(shared / "data" / source, items=items and shared / "data" / items, split="leave-last")
    assert (data.n_users, rows_read(data)) == (users, rows)
    assert title in data.titles
    assert any(data.test_reviews) == ("Gift" in source)


@pytest.mark.parametrize(
    ("source", "users", "rows"),
    [
        ("causalx/Amazon_Books_small/reason_clusters.inter", 877, 38_802),
        ("causalx/Amazon_CDs_and_Vinyl_small/reason_clusters.inter", 431, 21_741),
        ("causalx/ml-latest-small/reason_clusters.inter", 603, 184_425),
        ("amazon-raw/2023/reviews_sample.jsonl", 2, 2),
    ],
)
def test_published_logs_without_titles_load(shared, source, users, rows):
    data = dataset(shared / "data" / source)
    assert (data.n_users, rows_read(data)) == (users, rows)


def rows_read(data):
    sizes = data.sizes()
    return sizes["train"] + sizes["validation"] + sizes["test"] + sum(data.dropped.values())


def test_amazon_s_two_layouts():
    reviews = {
        2018: {
            "overall": 4.0,
            "reviewerID": "A1",
            "asin": "0012",
            "reviewText": "Good",
            "unixReviewTime": 5,
            "reviewTime": "01 2, 2018",
        },
        2023: {
            "rating": 4.0,
            "title": "t",
            "text": "Good",
            "asin": "x",
            "parent_asin": "0012",
            "user_id": "A1",
            "timestamp": 5,
        },
    }
    for year, key in ((2018, "asin"), (2023, "parent_asin")):
        Path("r.json").write_text(json.dumps(reviews[year]))
        Path("m.json").write_text(
            json.dumps({key: "0012", "title": "Card", "description": ["One.", "Two."], "details": {}})
        )
        data = dataset(Path("r.json"), items=Path("m.json"))
        assert (data.item_ids, data.titles, data.descriptions, data.train.ratings) == (
            ["0012"],
            ["Card"],
            ["One. Two."],
            [4],
        )


def test_init_writes_a_pipeline_that_runs_and_replaces_nothing(capsys):
    Path("my data").mkdir()
    taste_log().rename(columns={"user": "userId", "item": 'Movie "ID"'}).to_csv(
        "my data/ratings.csv", index=False
    )
    Path("my data/movies.csv").write_text("movieId,title\ni0,Heat")
    assert main(["init", "my data/ratings.csv"]) == 0
    said = capsys.readouterr().out
    assert all(words in said for words in ("user is column 'userId'", "timestamp is column", "movies.csv"))
    assert main(["run", "pipeline.toml"]) == 0
    assert "checked by scoring the edited history" in " ".join(capsys.readouterr().out.split())
    assert main(["init", "my data/ratings.csv"]) == 2
    assert "left as it is" in capsys.readouterr().err


def test_init_asks_for_the_columns_that_it_cannot_tell(capsys):
    taste_log().rename(columns={"user": "who", "item": "what"}).to_csv("log.csv", index=False)
    Path("meta_log.csv").write_text("item,title\nother,Other")
    assert main(["init", "log.csv"]) == 2
    said = capsys.readouterr().err
    assert "--user and --item" in said
    assert "'who', 'what'" in said
    assert not Path("pipeline.toml").exists()
    assert main(["init", "log.csv", "--user", "who", "--item", "1"]) == 0
    assert cfxkit.check("pipeline.toml").data["users"] == 60


def test_movielens_is_downloaded_once_and_checked(pipeline, monkeypatch, tmp_path):
    Path("ml-1m").mkdir()
    Path("ml-1m/ratings.dat").write_text("1::10::5::3\n1::20::4::4\n2::10::3::5\n")
    Path("ml-1m/movies.dat").write_text("10::Café (1999)::Drama\n20::Heat (1995)::Crime\n", "latin-1")
    archive = Path(shutil.make_archive("ml-1m", "zip", base_dir="ml-1m"))
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    pipeline["data"] = {"use": "ml-1m", "mirror": f"http://127.0.0.1:{server.server_port}"}
    with pytest.raises(InputError, match="MD5 hash of downloaded file"):
        cfxkit.check(pipeline)
    monkeypatch.setitem(movielens.CHECKSUMS, "ml-1m", hashlib.md5(archive.read_bytes()).hexdigest())
    assert cfxkit.check(pipeline).data["train"] == 3
    server.shutdown()
    server.server_close()
    assert (
        movielens.DOWNLOADS["ml-1m"](mirror=pipeline["data"]["mirror"]).read().items["title"].tolist()[0]
        == "Café (1999)"
    )
    with pytest.raises(InputError, match="Cannot download"):
        cfxkit.check(pipeline, overrides={"data.use": "ml-10m"})
