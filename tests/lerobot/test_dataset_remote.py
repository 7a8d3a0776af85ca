"""Datasets that lie on a web server, in S3 and on the Hub."""

import json
import shutil

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from dataset_reading import EPISODES, ROWS, assert_true_to_index, assert_whole, read_fixture  # noqa: F401
from file_servers import HubServer, RangeServer
from robot_datasets import Camera, Spec, draw_index, write_dataset
from s3_server import s3_server  # noqa: F401

DATASET = "hf://datasets/owner/name"
VIDEO = "videos/top/chunk-000/file-000.mp4"


def draw_noisy_index(index, camera, size):
    """So that frames, and not the files' indexes, make up the bytes."""
    noise = np.random.default_rng(index).integers(0, 20, (size[1], size[0], 3), np.uint8)
    return draw_index(index, camera, size) + noise


CAMERAS = [Camera("top", options={"crf": "5"}, index_first=False), Camera("wrist", codec="png")]
SPEC = Spec([10] * 12, cameras=CAMERAS, draw=draw_noisy_index)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its episode table has two files, which a web server cannot list."""
    folder = write_dataset(tmp_path_factory.mktemp("remote"), SPEC)
    episodes = pq.read_table(folder / EPISODES)
    pq.write_table(episodes[:5], folder / EPISODES)
    pq.write_table(episodes[5:], folder / EPISODES.replace("file-000", "file-001"))
    return folder


@pytest.fixture
def web(folder):
    with RangeServer(folder) as server:
        yield server


@pytest.fixture
def hub(folder, monkeypatch):
    with HubServer(folder, token="hf_secret") as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", server.token)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server


@pytest.fixture(params=["http", pytest.param("s3", marks=pytest.mark.extras), "hub"])
def location(request, folder, monkeypatch):
    if request.param == "http":
        return request.getfixturevalue("web").url
    if request.param == "hub":
        request.getfixturevalue("hub").page_size = 1
        return DATASET
    server = request.getfixturevalue("s3_server")
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return server.upload(folder)


def test_a_remote_dataset_is_read_and_checked(location, read, ommat):
    assert_whole(read(location).items, SPEC)
    report = json.loads(ommat("check", location, "--json").stdout)
    assert (report["errors"], report["oddities"], report["frames"]) == ([], [], 120)


def bytes_asked(server, path):
    asked = set()
    for seen in server.requests:
        if seen.path == f"/{path}":
            first, last = map(int, seen.headers["range"].removeprefix("bytes=").split("-"))
            asked.update(range(first, last + 1))
    return asked


def test_an_episode_costs_its_own_bytes_and_the_files_indexes(folder, web, read):
    items = read(web.url, episodes="5").items
    assert len(items) == 10
    assert_true_to_index(items, SPEC)

    with av.open(folder / VIDEO) as video:
        frames = [range(packet.pos, packet.pos + packet.size) for packet in video.demux() if packet.size]
    asked = bytes_asked(web, VIDEO)
    # The first episode lies at the file's start, and the last beside its index.
    assert [row for row in range(20, 110) if not asked.isdisjoint(frames[row])] == list(range(50, 60))

    footer, asked = pq.read_metadata(folder / ROWS), bytes_asked(web, ROWS)
    starts = [footer.row_group(group).column(2).data_page_offset for group in range(12)]
    assert [group for group in range(1, 12) if starts[group] in asked] == [5]


def test_a_server_that_refuses_what_is_absent(folder, web, read):
    """As a bucket behind a web address does."""
    web.intercept = lambda exchange: not (folder / exchange.seen.path[1:]).exists() and exchange.reply(403)
    assert read(web.url, frames=[]).about["frames"] == 120
    web.intercept = lambda exchange: exchange.seen.path.endswith("file-001.parquet") and exchange.reply(403)
    assert "lacks episode 5" in read(web.url, frames=[], fails=True).error


def test_the_hubs_version_tag_is_read_before_main(folder, hub, ommat, tmp_path):
    hub.commit("v3.0", folder)
    hub.commit("main", write_dataset(tmp_path, Spec((3,), cameras=[])))
    for source, frames in ((DATASET, 120), (f"{DATASET}@main", 3)):
        assert json.loads(ommat("check", source, "--json", "--quick").stdout)["frames"] == frames
    assert [seen.path.endswith(VIDEO) for seen in hub.requests if "/resolve/" in seen.path].count(True) == 1


def test_a_video_that_is_replaced_meanwhile_is_a_failure_and_no_finding(folder, ommat, tmp_path):
    video = shutil.copytree(folder, tmp_path / "copy") / VIDEO
    with RangeServer(tmp_path / "copy") as server:

        def replace_once_opened(exchange):
            is_later = exchange.seen.path.endswith(".mp4") and exchange.headers["Range"] != "bytes=0-4095"
            return is_later and exchange.send_file(video, etag="another")

        server.intercept = replace_once_opened
        done = ommat("check", server.url, code=1)
    assert done.stdout == "" and f"{VIDEO}: changed while it was being read" in done.stderr
