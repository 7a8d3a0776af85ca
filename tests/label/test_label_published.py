"""`label` on datasets as they are published: Parquet shards, metadata beside pictures, rows with several pictures."""

import base64
import csv
import json
import os
import sqlite3
from contextlib import closing
from urllib.parse import unquote_to_bytes

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_servers import HubServer, RangeServer
from labelling import question_of, say, shown
from published import HF_IMAGE, picture, stored, write_folder, write_shard, write_tar, write_zip


def repeat_question(call):
    say(call, f"{' '.join(str(number) for number, _ in shown(call))} {question_of(call)}")


@pytest.fixture
def hub_dataset(tmp_path):
    source = write_folder(tmp_path / "set", {"banner.png": 99, "README.md": "A dataset.", "assets/plot.png": 98})
    for shard in range(2):
        write_shard(source / f"data/train-{shard:05}-of-00002.parquet", range(5 * shard, 5 * shard + 5))
    pq.write_table(pa.table({"mean": [0.5]}), source / "data/train_statistics.parquet")
    return source


def test_parquet_shards_are_one_table_and_stay_where_they_lie(job, hub_dataset):
    job.mock.script = repeat_question
    done = job.run(hub_dataset, "--prompt", "{label}", "--every", 3)
    assert job.answers() == {
        f"data/train-{number // 5:05}-of-00002.parquet/{number % 5}": f"{number} {'odd' if number % 2 else 'even'}"
        for number in (0, 3, 6, 9)
    }
    assert job.column("index") == [0, 3, 6, 9]
    assert done.stderr.count("the items are those of 2 Parquet files, so other files are skipped (4, such as") == 1
    assert done.stderr.count("read as the names of their classes") == 1
    with closing(sqlite3.connect(job.out / "journal.sqlite")) as journal:
        assert journal.execute("SELECT max(length(CAST(location || fields AS BLOB))) FROM items").fetchone()[0] < 100


def test_parquet_shards_on_the_hub(job, hub_dataset, tmp_path):
    (hub_dataset / "data/train-00001-of-00002.parquet").unlink()
    with HubServer(hub_dataset) as hub:
        done = job.run("hf://datasets/owner/name", env={"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path)})
    assert job.column("answer") == list("01234") and "only 1 of the 2 shards data/train-* are there" in done.stderr


def test_a_replaced_shard_costs_only_its_own_rows(job, hub_dataset):
    job.run(hub_dataset)
    job.asked()
    write_shard(hub_dataset / "data/train-00000-of-00002.parquet", [20, 21])
    job.run(hub_dataset)
    assert job.column("answer") == ["20", "21", *"56789"] and job.asked() == {20: 1, 21: 1}


def test_a_damaged_shard_is_not_passed_over_for_the_banner(job, hub_dataset):
    shard = hub_dataset / "data/train-00000-of-00002.parquet"
    shard.write_bytes(shard.read_bytes()[:-20])
    assert f"{shard.name}: is damaged" in job.run(hub_dataset, code=2).stderr


def test_a_stray_table_among_photos_is_skipped(job, photos):
    source = photos(2)
    write_shard(source / "copy.parquet", range(5, 9))
    pq.write_table(pa.table({"url": ["http://127.0.0.1:9/1.jpg"] * 9}), source / "00000-of-00001.parquet")
    assert "skipped 2 files" in job.run(source).stderr and job.column("answer") == ["0", "1"]


def test_stored_bytes_win_over_urls(job, tmp_path):
    with RangeServer(write_folder(tmp_path / "web", {"0.png": 50, "1.png": 51})) as web:
        urls = [f"{web.url}/{number}.png" for number in range(2)]
        columns = {
            "url": urls,
            "file_name": ["a.png", "b.png"],
            "vector": [b"\0\1"] * 2,
            "jpg": [picture(0), picture(1)],
        }
        pq.write_table(pa.table(columns), tmp_path / "both.parquet")
        job.run(tmp_path / "both.parquet")
        assert job.answers() == {"row 0": "0", "row 1": "1"}

        # As img2dataset leaves them.
        pq.write_table(
            pa.table({"url": urls}), write_tar(tmp_path / "set/00000.tar", {"0.jpg": 2}).with_suffix(".parquet")
        )
        job.out = tmp_path / "shards"
        job.run(tmp_path / "set")
        assert job.column("answer") == ["2"]

        pq.write_table(pa.table({"url": urls, "mask": [picture(0), picture(1)]}), tmp_path / "masks.parquet")
        job.out = tmp_path / "masks"
        job.run(tmp_path / "masks.parquet")
        assert job.column("answer") == ["50", "51"]


def write_rows(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [rows[0], *(row.values() for row in rows)]:
            book.active.append([str(cell) for cell in row])
        book.save(path)
    else:
        with open(path, "w", newline="") as file:
            csv.writer(file, delimiter="\t").writerows([rows[0], *(row.values() for row in rows)])
    return path


def as_base64(number):
    return base64.b64encode(picture(number, "JPEG")).decode()


SEVERAL = {
    "stored.parquet": lambda numbers: {"images": [stored(number) for number in numbers]},
    "paths.parquet": lambda numbers: {"shots": [{"bytes": None, "path": f"{number}.png"} for number in numbers]},
    "numbered.parquet": lambda numbers: {
        f"image_{n}": stored(numbers[n]) if n < len(numbers) else None for n in range(3)
    },
    "paths.jsonl": lambda numbers: {"shots": [f"{number}.png" for number in numbers]},
    "chat.jsonl": lambda numbers: {
        "messages": [{"role": "user", "content": [*({"image": f"{n}.png"} for n in numbers), {"text": "is it 9.png"}]}]
    },
    "pandas.tsv": lambda numbers: {"shots": [f"{number}.png" for number in numbers]},
    "pandas.xlsx": lambda numbers: {"shots": [f"{number}.png" for number in numbers]},
    "base64.tsv": lambda numbers: {
        "image": as_base64(numbers[0]) if len(numbers) == 1 else list(map(as_base64, numbers))
    },
}


@pytest.mark.parametrize("name", SEVERAL)
def test_a_row_shows_all_its_pictures(job, tmp_path, name):
    write_folder(tmp_path, {f"{number}.png": number for number in range(4)})
    job.run(write_rows(tmp_path / name, [SEVERAL[name](numbers) | {"n": 1} for numbers in ([2, 0], [1], [3, 1])]))
    assert job.column("answer") == ["2 0", "1", "3 1"] and max(map(len, job.column("id"))) < 20


def test_several_columns_may_be_named_in_any_letter_case(job, tmp_path):
    write_folder(tmp_path, {"0.png": 0, "1.png": 1})
    job.mock.script = repeat_question
    table = write_rows(tmp_path / "rows.tsv", [{"Фото": "0.png", "Эскиз": "1.png", "Цвет": "алый"}])
    job.run(table, "--column", "эскиз, фото", "--prompt", "{цвет}")
    assert job.column("answer") == ["1 0 алый"]


def test_no_id_or_message_holds_a_whole_cell(job, tmp_path):
    job.run(
        write_rows(tmp_path / "rows.tsv", [{"image": cell, "n": 1} for cell in (as_base64(1), "QUJD" * 5000)]), code=1
    )
    assert job.answers() == {"row 0": "1", "row 1": None} and len(job.column("error")[1]) < 200


def test_stored_pictures_that_start_late_are_found(job, tmp_path):
    pq.write_table(pa.table({"shot": pa.array([None] * 300 + [stored(4)], HF_IMAGE)}), tmp_path / "late.parquet")
    job.run(tmp_path / "late.parquet", "--every", 300, code=1)
    assert job.column("answer") == [None, "4"]


def test_a_url_that_gives_404_gets_advice_about_urls(job, tmp_path):
    with RangeServer(tmp_path) as web:
        job.run(write_rows(tmp_path / "rows.tsv", [{"url": f"{web.url}/gone.png?key=secret", "n": 1}]), code=1)
    [error] = job.column("error")
    assert "check the URL" in error and "path" not in error and "secret" not in error


@pytest.mark.parametrize("write", [write_folder, write_zip, write_tar])
def test_metadata_beside_pictures_gives_columns(job, tmp_path, write):
    lines = [{"file_name": "x/3.png", "Text": "three"}, {"file_name": ["4.png", "x/3.png"], "text": "both"}]
    files = {
        "test/0.png": 0,
        "test/cat/1.png": 1,
        "test/metadata.csv": "\ufeffFile_Name;text\n./0.png;zero\ngone.png;lost\n1.png;one\n",
        "test/2.png": 2,
        "train/4.png": 4,
        "train/metadata.jsonl": "\n".join(map(json.dumps, lines)),
        "train/x/3.png": 3,
    }
    job.mock.script = repeat_question
    done = job.run(write(tmp_path / "set", files), "--prompt", "[{text}]")
    assert job.answers() == {
        "test/0.png": "0 [zero]",
        "test/cat/1.png": "1 [one]",
        "train/x/3.png": "3 [three]",
        "train/4.png": "4 3 [both]",
        "test/2.png": "2 []",
    }
    assert "name no file of the source are skipped (1: gone.png)" in done.stderr
    assert "no row in the metadata have empty columns (1: test/2.png)" in done.stderr


def test_metadata_is_found_behind_many_pictures(job, tmp_path):
    source = write_folder(tmp_path / "set", {"train/a.png": 7, "train/metadata.csv": "file_name,text\na.png,seven"})
    (source / "test").mkdir()
    for number in range(1001):
        os.link(source / "train/a.png", source / f"test/{number}.png")
    job.mock.script = repeat_question
    job.run(source, "--prompt", "{text}", "--limit", 1)
    assert job.answers() == {"train/a.png": "7 seven"}


@pytest.mark.parametrize("content", ["camera,lens\nX100,23mm\n", 'file_name,text\n"never closed'])
def test_other_metadata_leaves_a_folder_as_it_is(job, photos, content):
    done = job.run(write_folder(photos(2), {"metadata.csv": content}))
    assert job.column("answer") == ["0", "1"] and "the metadata file is not used" in done.stderr


def test_names_that_are_not_utf8_get_ids_that_lead_back(job, tmp_path):
    names = [b"100%\xe9.png", b"caf\xe8.png", b"caf\xe9.png"]
    job.run(write_folder(tmp_path / "names", {os.fsdecode(name): number for number, name in enumerate(names)}))
    assert {unquote_to_bytes(name): int(answer) for name, answer in job.answers().items()} == {
        name: number for number, name in enumerate(names)
    }


@pytest.mark.parametrize("source", ["photos", "rows.jsonl"])
def test_a_file_replaced_before_its_turn_is_recorded_as_it_was_read(job, photos, tmp_path, source):
    last, usual = photos(3) / "002.png", job.mock.script
    write_rows(
        tmp_path / "rows.jsonl", [{"images": ["photos/000.png"]}, {"images": ["photos/001.png", "photos/002.png"]}]
    )

    def replace(call):
        job.mock.script = usual
        last.write_bytes(picture(9, "BMP"))
        usual(call)

    job.mock.script = replace
    job.run(tmp_path / source, "--in-flight", 1)
    assert job.column("answer")[-1].endswith("9") and job.asked()
    job.run(tmp_path / source)
    assert not job.asked()
