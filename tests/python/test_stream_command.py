"""`ommat stream`."""

import json
import shutil
import signal
import subprocess
import threading

import pytest
from file_servers import RangeServer


@pytest.fixture
def report(ommat, small):
    return lambda *options, source=small: json.loads(ommat("stream", source, "--json", *options).stdout)


def test_an_epoch_covers_every_frame(ommat, report, small):
    found = report("--pool-size", 3, "--seed", 9, "--epoch", 2, "--prefetch-episodes", 1)
    assert [found[key] for key in ("items", "frames", "distinct_frames", "coverage")] == [101, 101, 101, 1]
    assert found["items_per_second"] == pytest.approx(101 / found["seconds"])
    assert (found["deferred_swaps"], found["retries"]) == (0, 0)
    done = ommat("stream", small)
    assert "101 of 101 frames (100.0%), 0 repeats" in done.stdout
    assert done.stderr == ""


def test_selections_and_a_limit(report):
    assert report("--camera", "wrist", "--episodes", "0,3-4", "--no-shuffle")["distinct_frames"] == 32
    found = report("--limit", 10)
    assert (found["items"], found["coverage"]) == (10, pytest.approx(10 / 101))


def test_sampled_coverage_reports_its_repeats(report):
    found = report("--coverage", "sampled")
    # 101 draws among 101 frames find 64 of them, with a standard deviation of 3.
    assert found["items"] == 101
    assert 52 <= found["distinct_frames"] <= 76


def test_a_rate_holds_the_reader_back(report):
    assert report("--rate", 50, "--limit", 11)["seconds"] >= 10 / 50


def test_the_traffic_is_reported(report, small):
    with RangeServer(small) as server:
        found = report("--workers", 2, "--range-subranges", 2, "--cache-memory", "1MiB", source=server.url)
    assert found["coverage"] == 1
    assert 0 < found["requests"] <= len(server.requests)
    assert sum(file.stat().st_size for file in small.rglob("*.mp4")) <= found["fetched_bytes"] <= server.bytes_sent


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--coverage", "most"], "exact|sampled"),
        (["--pool-size", "0"], "1 to 4096"),
        (["--rate", "0"], "--rate"),
        (["--camera", "left"], "wrist"),
        (["--episodes", "x"], "'x'"),
        (["--workers", "100"], "at most 256"),
    ],
)
def test_a_wrong_call(ommat, small, options, words):
    assert words in ommat("stream", small, *options, code=2).stderr


def test_a_damaged_file_gives_no_report(ommat, small, tmp_path):
    folder = shutil.copytree(small, tmp_path / "copy")
    (folder / "videos/wrist/chunk-000/file-002.mp4").unlink()
    done = ommat("stream", folder, "--json", code=2)
    assert done.stdout == ""
    assert "wrist/chunk-000/file-002.mp4" in done.stderr


def test_one_ctrl_c_ends_a_wait_for_the_server(build, small):
    reached, ended = threading.Event(), threading.Event()
    with RangeServer(small) as server:
        server.intercept = lambda exchange: "/data/" in exchange.path and (reached.set() or not ended.wait())
        process = subprocess.Popen([build / "ommat", "stream", server.url], stderr=subprocess.DEVNULL)
        assert reached.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(25) == 130
        ended.set()
