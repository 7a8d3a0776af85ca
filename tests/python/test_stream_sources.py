"""Streams from loopback servers: plain HTTP, a mock of the Hub, and a real S3."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from dataset_reading import assert_true_to_index
from file_servers import HubServer, RangeServer
from frame_streams import SMALL, indices, planned
from ommat import Error, FrameStream
from robot_datasets import Camera, Spec, draw_index, write_dataset
from s3_server import s3_server  # noqa: F401

ONE_FILE_EACH = Spec([10] * 8, "v2.1", cameras=[Camera("top", (48, 32)), Camera("wrist", (48, 32))])


def assert_epoch(frames, **order):
    items = list(frames)
    assert [indices(items)] == planned(**order)
    assert_true_to_index(items, order.get("spec", SMALL))


def grainy(index, camera, size):
    grain = np.random.default_rng(index).integers(0, 20, (size[1], size[0], 1), np.uint8)
    return draw_index(index, camera, size) + grain


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    """One video of ten episodes, each of about 300 KB."""
    camera = Camera("top", (192, 128), options={"preset": "ultrafast", "qp": "1"})
    spec = Spec([16] * 10, cameras=[camera], draw=grainy)
    folder = write_dataset(tmp_path_factory.mktemp("heavy"), spec)
    return folder, spec, next(folder.rglob("*.mp4")).stat().st_size


@pytest.fixture(scope="module")
def separate(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("separate"), ONE_FILE_EACH)


def test_an_epoch_fetches_each_byte_about_once(heavy):
    folder, spec, size = heavy
    with RangeServer(folder) as server:
        frames = FrameStream(server.url, pool_size=3)
        assert_epoch(frames, spec=spec, pool_size=3)
    assert size <= frames.report()["fetched_bytes"] <= server.bytes_sent <= 1.1 * size


def test_an_episode_costs_its_own_range_in_so_many_parts(heavy):
    folder, _, size = heavy

    def requests(parts):
        with RangeServer(folder) as server:
            assert len(list(FrameStream(server.url, episodes=[5], range_subranges=parts))) == 16
        assert server.bytes_sent < 0.2 * size
        return sum(seen.path.endswith(".mp4") for seen in server.requests)

    assert requests(4) == requests(1) + 3


@pytest.mark.parametrize("budget", [0, 1_000_000])
def test_the_cache_stays_within_its_budget_even_below_the_pools_size(heavy, budget):
    folder, spec, _ = heavy
    with RangeServer(folder) as server:
        frames = FrameStream(server.url, pool_size=5, cache_memory=budget)
        assert_epoch(frames, spec=spec, pool_size=5)
    assert budget / 2 <= frames.report()["peak_cache_bytes"] <= budget


def test_cut_answers_and_refusals_are_retried(small):
    def misbehave(exchange):
        key = (exchange.seen.path, exchange.headers.get("Range", "").split("-")[-1])
        if key in spoiled or exchange.seen.path.startswith("/meta"):
            return False
        spoiled.add(key)
        if len(spoiled) % 2:
            return exchange.reply(503, headers={"Retry-After": 0})
        return exchange.send_file(small / exchange.seen.path[1:], cut_after=100)

    spoiled = set()
    with RangeServer(small) as server:
        server.intercept = misbehave
        frames = FrameStream(server.url)
        assert_epoch(frames)
    assert frames.report()["retries"] > 0


def test_a_file_that_changes_in_the_middle_of_an_epoch_is_an_error(heavy):
    folder, _, _ = heavy
    with RangeServer(folder) as server:
        loop = iter(FrameStream(server.url, pool_size=1, prefetch_episodes=0, decode_memory=0, threads=1))
        next(loop)
        server.intercept = lambda exchange: exchange.send_file(folder / exchange.seen.path[1:], etag="new")
        with pytest.raises(Error, match="changed"):
            list(loop)


class Gate:
    """Holds back one camera's files of some episodes, until it is opened."""

    def __init__(self, episodes):
        self.paths = {f"/videos/chunk-000/wrist/episode_{episode:06d}.mp4" for episode in episodes}
        self.opened, self.reached = threading.Event(), threading.Event()

    def __call__(self, exchange):
        if exchange.seen.path in self.paths:
            self.reached.set()
            self.opened.wait()
        return False


def admissions():
    return list(dict.fromkeys(index // 10 for index in planned(pool_size=1, spec=ONE_FILE_EACH)[0]))


def test_sampled_coverage_defers_a_swap_while_one_cameras_bytes_are_late(separate):
    with RangeServer(separate) as server:
        frames = FrameStream(server.url, coverage="sampled", pool_size=2)
        server.intercept = gate = Gate(admissions()[2:])
        items = list(frames)
        gate.opened.set()
    assert len(items) == 80
    assert {int(item["episode_index"]) for item in items} == set(admissions()[:2])
    assert (frames.deferred_swaps, frames.refill_wait) == (6, 0)
    assert_true_to_index(items, ONE_FILE_EACH)


def test_exact_coverage_fetches_ahead_and_counts_its_wait_for_a_late_episode(separate):
    with RangeServer(separate) as server:
        frames = FrameStream(server.url, pool_size=1)
        server.intercept = gate = Gate(admissions()[7:])
        loop = iter(frames)
        seen = indices(loop, 1)
        assert gate.reached.wait(60)
        seen += indices(loop, 69)
        before = frames.refill_wait
        threading.Timer(0.3, gate.opened.set).start()
        assert [seen + indices(loop)] == planned(pool_size=1, spec=ONE_FILE_EACH)
    assert frames.refill_wait > before
    assert frames.deferred_swaps == 0


def test_resuming_fetches_no_episode_that_is_done(separate):
    before = FrameStream(separate, pool_size=1)
    indices(before, 55)
    with RangeServer(separate) as server:
        after = FrameStream(server.url, pool_size=1)
        server.requests.clear()
        after.load_state_dict(before.state_dict())
        assert server.requests == []
        assert len(list(after)) == 25
    assert {int(seen.path.split("_")[-1][:6]) for seen in server.requests} == set(admissions()[5:])


def test_the_hub_with_expiring_links_and_a_checkpoint_that_pins_its_commit(small, tmp_path, monkeypatch):
    with HubServer(small, token="hf_secret") as hub:
        hub.small_bytes, hub.page_size = 1000, 2
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
        before = FrameStream("hf://datasets/owner/name", pool_size=2, prefetch_episodes=0, decode_memory=0)
        loop = iter(before)
        items = [next(loop) for _ in range(20)]
        hub.expire_links()
        items += [next(loop) for _ in range(40)]
        assert before.state_dict()["revision"] == hub.refs["main"]

        hub.commit("main", write_dataset(tmp_path, replace(SMALL, lengths=(5, 6))))
        after = FrameStream("hf://datasets/owner/name", pool_size=2)
        assert after.num_frames == 11
        after.load_state_dict(before.state_dict())
        items += after
    assert (after.num_frames, after.num_episodes) == (101, 10)
    assert [indices(items)] == planned(pool_size=2)
    assert_true_to_index(items, SMALL)
    assert hub.files.requests and not any("authorization" in seen.headers for seen in hub.files.requests)


@pytest.mark.extras
def test_s3(small, s3_server, monkeypatch):  # noqa: F811
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    frames = FrameStream(s3_server.upload(small))
    assert_epoch(frames)
    assert_true_to_index([frames.read(50)], SMALL)
