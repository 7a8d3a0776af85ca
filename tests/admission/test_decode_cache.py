"""Media are decoded once for all the requests about them, as a server's metrics tell."""

import base64

import pytest
from servers import chat
from upstreams import picture_part, png, text_part
from videos import write_video

KEYS = "".join(f'[[keys]]\nname = "{name}"\nkey = "sk-{name}"\n' for name in "ab")


@pytest.fixture(params=["--model", "--upstream"])
def start(request, serve, tiny_model, mock):
    where = tiny_model("vision") if request.param == "--model" else mock.url
    return lambda *flags: serve(request.param, where, *flags, config=KEYS)


@pytest.fixture
def seen(mock):
    """Asks, and returns what shows the media that the model got: its log-probabilities, or an upstream's messages."""

    def ask(server, *parts, key="sk-a"):
        mock.calls.clear()
        reply = server.call("/v1/chat/completions", chat(list(parts), logprobs=True), key=key)
        assert reply.status == 200, reply.body
        return mock.calls[0].body["messages"] if mock.calls else reply.json()["choices"]

    return ask


def decoded_and_hits(server):
    metrics = server.metrics()
    return metrics["ommat_decode_cache_decoded_total"], metrics["ommat_decode_cache_hits_total"]


def test_a_picture_is_decoded_once_for_each_key(start, seen):
    server, picture = start(), picture_part(png(0))
    first = seen(server, picture, text_part("What?"))
    assert seen(server, picture, text_part("What?")) == first
    seen(server, picture, picture, text_part("And now?"))
    assert decoded_and_hits(server) == (1, 3)
    assert seen(server, picture, text_part("What?"), key="sk-b") == first
    assert decoded_and_hits(server) == (2, 3)
    assert seen(server, picture_part(png(1)), text_part("What?")) != first


def test_a_video_is_decoded_once_for_each_choice_of_frames(start, seen, tmp_path):
    url = "data:video/mp4;base64," + base64.b64encode(write_video(tmp_path / "a.mp4", 30).read_bytes()).decode()
    early, late = (
        {"type": "video_url", "video_url": {"url": url, "start": second, "end": second + 1}} for second in (0, 1)
    )
    server = start()
    answers = [seen(server, part) for part in (early, late, early, late)]
    assert decoded_and_hits(server) == (2, 2)
    assert answers[:2] == answers[2:]
    assert answers[0] != answers[1] == seen(start(), late)


def test_the_cache_stays_within_the_budget(start, seen):
    server = start("--media-memory", "4MiB")
    for seed in range(40):  # an entry counts as 64 KiB at least, and decoding reserves over 2 MiB
        seen(server, picture_part(png(seed), "low"))
    assert 0 < server.metrics()["ommat_decode_cache_bytes"] <= (2 << 20) + (64 << 10)


def test_a_broken_picture_is_refused_every_time(start):
    server, whole = start(), png(0)
    body = chat([picture_part(whole[:60] + bytes(len(whole) - 80) + whole[-20:])])
    assert [server.call("/v1/chat/completions", body, key="sk-a").status for _ in range(2)] == [400, 400]
    assert decoded_and_hits(server) == (0, 0)
