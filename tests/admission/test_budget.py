"""The memory plan and the memory budget, as users of the command line and the server meet them."""

import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import RawClient, chat, wait_for
from upstreams import ask, picture_part, png, question, text_of

HELD = "ommat_media_memory_bytes"
PEAK = "ommat_media_memory_peak_bytes"
WAITING = "ommat_media_memory_waiting_requests"


def damaged(file):
    """Whole by its headers, so that only decoding finds the fault."""
    return file[:60] + bytes(len(file) - 80) + file[-20:]


SMALL = png(0)
HEADER = b"IHDR" + struct.pack(">IIBBBBB", 1200, 1200, 8, 2, 0, 0, 0)
LARGE = SMALL[:12] + HEADER + struct.pack(">I", zlib.crc32(HEADER)) + SMALL[33:]  # decoding it would be another error


@pytest.mark.parametrize("backend", ["--model", "--upstream"])
def test_a_reject_names_the_position_and_the_reason(ommat, serve, tiny_model, mock, tmp_path, backend):
    flags = [backend, tiny_model("vision") if backend == "--model" else mock.url]
    (tmp_path / "small.png").write_bytes(png(1))
    (tmp_path / "large.png").write_bytes(LARGE)
    pictures = ["--image", "small.png", "--image", "large.png"]
    done = ommat("generate", *flags, "--media-memory", "4MiB", *pictures, "?", code=2, cwd=tmp_path)
    assert "large.png: the memory plan rejects the asset at position 1 (budget_exceeded)" in done.stderr

    server = serve(*flags, config='[media]\nmemory = "4MiB"')
    reply = server.call("/v1/chat/completions", chat([picture_part(png(1)), picture_part(LARGE)]))
    assert reply.error() == (400, "budget_exceeded")
    assert "position 1" in reply.json()["error"]["message"]
    assert (server.metrics()[PEAK], mock.calls) == (0, [])


def test_a_crowd_under_a_small_budget_gets_the_same_answers(serve, tiny_model):
    bodies = [
        chat([picture_part(png(seed + i, (500, 400)), "low") for i in range(3)], logprobs=True) for seed in (0, 3)
    ]

    def answers(budget):
        server = serve("--model", tiny_model("vision"), "--media-memory", budget, config="[media]\nmax_decodes = 8")
        with ThreadPoolExecutor(12) as pool:
            replies = list(pool.map(lambda body: server.call("/v1/chat/completions", body), bodies * 6))
        server.wait_for_metric(HELD, 0)
        return [reply.json()["choices"] for reply in replies], server.metrics()[PEAK]

    (tight, tight_peak), (roomy, roomy_peak) = answers("4MiB"), answers("1GiB")
    assert tight == roomy
    assert 500 * 400 * 3 < tight_peak <= 4 << 20 < roomy_peak


def test_a_waiting_bulk_request_blocks_no_interactive_one_and_can_leave(serve, mock):
    """Noise of 3 MB is held as 4 MB of base64 until its answer ends, which is when this test says."""
    released, answer = threading.Event(), mock.script
    mock.script = lambda call: (call.body.get("service_tier") and released.wait(), answer(call))
    front = serve("--upstream", mock.url, "--media-memory", "12MiB", config="[media]\nmax_decodes = 1")
    bulk = question([picture_part(png(0, (1000, 1000)))], service_tier="flex")
    try:
        with RawClient(front) as holder, RawClient(front) as leaver, RawClient(front) as stayer:
            holder.post(bulk)
            wait_for(lambda: mock.calls)
            leaver.post(bulk)
            front.wait_for_metric(WAITING, 1)
            assert text_of(ask(front, [picture_part(png(1))])) == "ok"
            leaver.close()
            front.wait_for_metric(WAITING, 0)
            stayer.post(bulk)
            front.wait_for_metric(WAITING, 1)
            released.set()
            assert (holder.read_answer().status, stayer.read_answer().status) == (200, 200)
    finally:
        released.set()
    front.wait_for_metric(HELD, 0)
    assert len(mock.calls) == 3


def test_a_broken_picture_gives_its_memory_back(serve, tiny_model):
    server = serve("--model", tiny_model("vision"))
    assert (
        server.call("/v1/chat/completions", chat([picture_part(png(0)), picture_part(damaged(png(1)))])).status == 400
    )
    assert server.metrics()[PEAK] > 0 == server.metrics()[HELD]
