"""Never lost, never twice: `label` is killed, starved and crossed, and run again."""

import contextlib
import os
import pty
import random
import re
import resource
import signal
import sqlite3
import threading
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from file_servers import RangeServer
from labelling import number_of, question_of, read_numbers, say, write_picture
from servers import PATIENCE, wait_for


def once_each(numbers):
    return dict.fromkeys(numbers, 1)


def refuse_now(call, status):
    call.refuse(status, "out of order", headers={"Retry-After": "60"})  # too long a wait for the client to try again


def rows_of(job, query):
    with contextlib.closing(sqlite3.connect(job.out / "journal.sqlite", isolation_level=None)) as journal:
        return journal.execute(query).fetchall()


@pytest.mark.parametrize("seed", range(3))
def test_kills_cost_only_the_items_in_flight(job, photos, seed):
    source, window, dice = photos(60), 4, random.Random(seed)
    flags = ["--in-flight", window, "--export", "csv"]
    asked = set()

    # While it starts, in the middle, and while it writes its results.
    moments = [
        lambda: (job.out / "journal.sqlite").exists(),
        *(lambda count=count: len(asked) + len(job.mock.calls) >= count for count in sorted(dice.sample(range(60), 3))),
        lambda: len(asked | set(map(number_of, job.mock.calls))) == 60,
    ]
    total = 0
    for is_time in moments:
        with job.running(source, *flags) as process:
            wait_for(lambda is_time=is_time, process=process: is_time() or process.poll() is not None)
            time.sleep(dice.uniform(0, 0.01))
        counts = job.asked()
        asked, total = asked | set(counts), total + counts.total()

    job.run(source, *flags)
    job.assert_whole(60)
    assert total + job.asked().total() <= 60 + window * len(moments)
    assert {path.name for path in job.out.iterdir()} == {
        "journal.sqlite",
        "labels.parquet",
        "labels.csv",
        "report.html",
    }


def test_a_sampled_job_on_the_engine_has_the_same_bytes_after_a_kill(job, photos, tiny_model, tmp_path):
    source = photos(24)
    flags = ["--model", tiny_model("vision"), "--threads", 1, "--temperature", 2, "--max-tokens", 24]
    job.run(source, *flags, "--limit", 5)
    with job.running(source, *flags, "--in-flight", 3) as process:
        log = job.out / "journal.sqlite-wal"
        wait_for(lambda: process.poll() is not None or (log.exists() and os.path.getsize(log) > 50_000))
    job.run(source, *flags)

    [(seed,)] = rows_of(job, "SELECT value FROM settings WHERE name = '--seed'")
    job.run(source, *flags, "--seed", seed, "--out", tmp_path / "unbroken")
    assert (job.out / "labels.parquet").read_bytes() == (tmp_path / "unbroken" / "labels.parquet").read_bytes()
    assert len(set(job.column("answer"))) > 12


@pytest.mark.parametrize("free_bytes", [0, 20_000, 150_000])
def test_a_disk_that_fills_up_under_the_journal(job, photos, build, free_bytes):
    if free_bytes == 0 and build.name.endswith("tsan"):
        pytest.skip("the thread sanitizer writes a file of its own at start-up")
    source = photos(40)
    done = job.run(
        source,
        "--in-flight",
        2,
        code=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, free_bytes)),
    )
    assert "journal.sqlite" in done.stderr and re.search("room|space", done.stderr)
    assert bool(job.mock.calls) == (free_bytes == 150_000)
    job.run(source)
    job.assert_whole(40)
    assert job.asked().total() <= 40 + 2


def test_a_disk_that_fills_up_under_the_results_leaves_the_old_ones(job, photos):
    source = photos(4)
    job.run(source, "--limit", 2)
    (job.out / ".labels.parquet.tmp").symlink_to("/dev/full")
    assert re.search("labels.parquet.*(space|full)", job.run(source, code=1).stderr)
    job.assert_whole(2)
    job.run(source)
    job.assert_whole(4)
    assert job.asked() == once_each(range(4))


@pytest.mark.parametrize(
    "death", [lambda call: call.hang_up(), lambda call: refuse_now(call, 500)], ids=["gone", "500"]
)
def test_a_dead_upstream_is_no_items_fault(job, photos, death):
    source = photos(12)
    job.mock.script = lambda call: read_numbers(call) if number_of(call) in range(5) else death(call)
    done = job.run(source, code=1)
    assert "5 of 12 items are finished and kept; run the same command again" in done.stderr
    job.assert_whole(5)

    job.asked()
    job.mock.script = read_numbers
    job.run(source)
    job.assert_whole(12)
    assert job.asked() == once_each(range(5, 12))


def test_a_busy_upstream_is_waited_for(job, photos):
    job.mock.script = lambda call: refuse_now(call, 503) if call.number < 2 else read_numbers(call)
    job.run(photos(3))
    job.assert_whole(3)


@pytest.mark.parametrize("poison", [0, 2])
def test_an_item_that_breaks_a_living_server_fails_alone(job, photos, poison):
    job.mock.script = lambda call: refuse_now(call, 500) if number_of(call) == poison else read_numbers(call)
    job.run(photos(4), "--in-flight", 1, code=1)
    assert job.column("answer") == [None if number == poison else str(number) for number in range(4)]
    assert "out of order" in job.column("error")[poison]


@pytest.mark.parametrize("count", [3, 40])
def test_a_server_that_fails_on_all_pictures_blames_none(job, photos, count):
    job.mock.script = lambda call: read_numbers(call) if number_of(call) is None else refuse_now(call, 500)
    assert "out of order" in job.run(photos(count), "--in-flight", 1, code=1).stderr
    assert job.column("id") == [] and len(job.asked()) == min(count, 17)


def test_a_row_whose_host_fails_is_told_from_a_dead_network(job, photos, tmp_path):
    photos(2)
    with RangeServer(tmp_path) as web:
        web.intercept = lambda exchange: "bad" in exchange.seen.path and exchange.reply(501)
        (tmp_path / "rows.csv").write_text(f"url\n{web.url}/bad.png\n{web.url}/photos/001.png\n")
        job.run(tmp_path / "rows.csv", "--in-flight", 1, code=1)
    assert job.column("answer") == [None, "1"]


def test_failed_items_are_asked_again_only_when_told(job, photos):
    source = photos(4)
    job.mock.script = lambda call: call.refuse(400, "not today") if number_of(call) == 1 else read_numbers(call)
    done = job.run(source, code=1)
    assert "3 items labelled, 1 failed" in done.stdout and "--retry-failed" in done.stderr
    failed = job.table().to_pylist()[1]
    assert (failed["answer"], failed["finish_reason"], failed["answered_by"]) == (None,) * 3
    assert "not today" in failed["error"]

    job.mock.script = read_numbers
    job.run(source, code=1)
    assert job.asked() == once_each(range(4))
    job.run(source, "--retry-failed")
    job.assert_whole(4)
    assert job.asked() == {1: 1}


def test_changed_settings_are_refused_by_name(job, photos, tmp_path):
    source = photos(2)
    job.run(source, "--limit", 1)
    for flags, words in [
        (["--prompt", "What?"], "--prompt was 'Which?' and is now 'What?'"),
        (["--prompt", "Which?", "--prompt", "Why?"], "the number of prompts was '1' and is now '2'"),
        (["--choices", "a,b"], "--choices was not given and is now 'a,b'"),
        (["--detail", "high"], "--detail was 'auto' and is now 'high'"),
        (["--temperature", 0.5], "--temperature was '0' and is now '0.5'"),
        (["--every", 2], "--every was '1' and is now '2'"),
        (["--model", "other"], "--model was 'mock' and is now 'other'"),
    ]:
        assert words in job.run(source, *flags, code=2).stderr
    assert "SOURCE was" in job.run(source / "000.png", code=2).stderr
    job.mock.model["id"] = "swapped"
    assert "--model was 'mock' and is now 'swapped'" in job.run(source, code=2).stderr

    job.mock.model["id"] = "mock"
    job.run("photos/", "--in-flight", 3, cwd=tmp_path)
    assert job.asked() == once_each(range(2))


def test_a_job_without_answers_takes_new_settings(job, photos):
    job.mock.script = lambda call: call.refuse(400) if question_of(call) == "Wrong?" else read_numbers(call)
    source = photos(2)
    job.run(source, "--prompt", "Wrong?", code=1)
    job.run(source)
    job.assert_whole(2)


def test_new_changed_and_removed_files(job, photos):
    source = photos(3)
    job.run(source)
    job.asked()
    write_picture(source / "0000.png", 10)
    os.utime(write_picture(source / "001.png", 11), (1, 1))
    away = (source / "002.png").rename(source.parent / "002.png")
    job.run(source)
    assert list(job.answers().items()) == [("000.png", "0"), ("0000.png", "10"), ("001.png", "11")]

    away.rename(source / "002.png")
    job.run(source)
    assert job.answers()["002.png"] == "2" and job.asked() == once_each([10, 11])


def test_only_the_rows_whose_placeholders_changed_are_asked_again(job, photos, tmp_path):
    photos(3)
    job.mock.script = lambda call: say(call, question_of(call))
    table = tmp_path / "rows.csv"
    table.write_text("image,hint,note\nphotos/000.png,a,x\nphotos/001.png,b,x\n")
    job.run(table, "--prompt", "{hint}")
    table.write_text("image,hint,note\nphotos/002.png,c,y\nphotos/000.png,a,y\nphotos/001.png,B,y\n")
    job.run(table, "--prompt", "{hint}")
    assert job.column("answer") == ["c", "a", "B"] and job.asked() == {0: 1, 1: 2, 2: 1}


def test_a_second_run_is_refused_and_ctrl_c_leaves_a_partial_result(job, photos):
    source = photos(6)
    with job.stalled_at(4, source) as process:
        for flags in [], ["--shard", "0/2"], ["--merge"]:
            assert "another run is using it" in job.run(source, *flags, code=2).stderr
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
        assert "4 of 6 items are finished and kept" in process.stderr.read()
    job.assert_whole(4)
    assert pq.read_metadata(job.out / "labels.parquet").metadata[b"ommat.unfinished"] == b"2"
    assert "The job is unfinished" in (job.out / "report.html").read_text()

    job.run(source)
    job.assert_whole(6)
    assert job.asked() == once_each(range(6)) | {4: 2}


def test_a_terminal_gets_a_bar_and_a_pipe_does_not(job, photos):
    source = photos(8)
    (source / "000.png").write_bytes(b"broken")
    screen, terminal = pty.openpty()
    text = bytearray()

    def watch():
        with contextlib.suppress(OSError):
            while True:
                text.extend(os.read(screen, 4096))

    threading.Thread(target=watch, daemon=True).start()
    bar = rb"\r\[#{8} {8}\]  50%  4 of 8  1 failed  [\d.]+(/s| s each)  [\d.]+ s left"
    with job.stalled_at(4, source, stderr=terminal):
        wait_for(lambda: re.search(bar, bytes(text)), "the bar")
    os.close(terminal)
    assert "%" not in job.run(source, code=1).stderr
    os.close(screen)


def carry_on(job, tmp_path, sample):
    for number in range(4):
        os.utime(write_picture(tmp_path / f"{number}.bmp", number), (1_700_000_000, 1_700_000_000))
    table = tmp_path / "pets.csv"
    table.write_text("image,name\n0.bmp,Tom\n1.bmp,Rex\n2.bmp,Zoë\n3.bmp,Bo\n")
    job.out.mkdir()
    with contextlib.closing(sqlite3.connect(job.out / "journal.sqlite")) as journal:
        journal.executescript(Path(__file__).with_name(sample).read_text().replace("/data/pets.csv", str(table)))

    job.mock.script = lambda call: say(call, "dog")
    asked = ["--prompt", "What is {name}?", "--choices", "cat,dog"]
    refused = job.run(table, *asked, "--min-p", 0.1, "--repetition-penalty", 1.1, code=2).stderr
    assert "--min-p was not given and is now '0.1'; --repetition-penalty was not given and is now '1.1'" in refused
    done = job.run(table, *asked, code=1)
    assert job.asked() == {3: 1}
    return done


def test_a_journal_of_version_1_is_carried_on(job, tmp_path):
    carry_on(job, tmp_path, "label-version-1.sql")
    assert job.column("answer") == ["cat", None, "dog", "dog"]
    assert job.column("probability") == [0.75, None, 0.875, None] and job.column("error")[1] == "too dark"


def test_a_journal_of_version_2_is_carried_on(job, tmp_path):
    said = carry_on(job, tmp_path, "label-version-2.sql").stderr
    assert "converted (1 item: '0.bmp')" in said and "scaled (2 items, such as '0.bmp')" in said
    assert job.column("answer") == ["dog", None, "cat", "dog"]
    assert job.column("answered_by") == ["embedding", None, "person", "model"]
    assert job.column("probability") == [0.625, None, 1, None]


def test_other_files_in_the_journals_place_are_left_alone(ommat, job, photos, tmp_path):
    source = photos(1)
    job.run(source)
    (tmp_path / "cases.csv").write_text("prompt,expected\na,b\n")
    other = ommat("eval", tmp_path / "cases.csv", "--out", job.out, "--upstream", job.mock.url, code=2)
    assert "is the journal of 'label'" in other.stderr
    rows_of(job, "PRAGMA user_version = 99")
    assert "version 99" in job.run(source, code=2).stderr
    rows_of(job, "PRAGMA application_id = 7")
    assert "another program's database" in job.run(source, code=2).stderr
    (job.out / "journal.sqlite").write_text("my notes, " * 100)
    assert "is damaged or is no journal" in job.run(source, code=2).stderr
    assert (job.out / "journal.sqlite").read_text() == "my notes, " * 100
