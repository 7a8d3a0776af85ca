"""Which server gets a request, and when."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import PATIENCE, wait_for
from upstreams import answer, ask, frames, picture_part, png, question, text_of, text_part


@pytest.fixture
def pair(new_mock):
    """Two upstreams, which answer with their names."""
    mocks = {name: new_mock() for name in "AB"}
    for name, mock in mocks.items():
        mock.script = lambda call, name=name: call.stream(*frames(answer(name)))
    return mocks


@pytest.fixture
def dead_url():
    """A port that is ours, and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def test_a_prefix_stays_on_one_server_and_others_spread(serve, pair):
    front, reversed_front = serve(pair["A"].url, pair["B"].url), serve(pair["B"].url, pair["A"].url)

    def home(*turns, through=front):
        messages = [{"role": ("user", "assistant")[i % 2], "content": turn} for i, turn in enumerate(turns)]
        return text_of(ask(through, "", messages=[{"role": "system", "content": "Be brief. " * 500}, *messages]))

    homes = [home(f"topic {i}") for i in range(32)]
    assert set(homes) == {"A", "B"}
    assert [home(f"topic {i}", "Yes.", "Why?", through=reversed_front) for i in range(32)] == homes
    homes = [home([picture_part(png(i)), text_part("What?")]) for i in range(32)]
    assert set(homes) == {"A", "B"}
    assert [home([text_part(f"Is it {i}?"), picture_part(png(i))]) for i in range(32)] == homes


def test_a_server_that_is_dead_at_the_start_is_passed_over(ommat, serve, mock, dead_url):
    front = serve(dead_url, mock.url)
    assert [text_of(ask(front, str(i))) for i in range(16)] == ["ok"] * 16
    assert "cannot connect" in ommat("generate", "--upstream", dead_url, "hi", code=1).stderr


@pytest.mark.parametrize("status", [None, 502, 503])
def test_another_server_takes_over_and_only_a_dead_one_is_left_alone(serve, pair, status):
    front = serve(pair["A"].url, pair["B"].url)
    prompt = next(str(i) for i in range(64) if text_of(ask(front, str(i))) == "A")
    pair["A"].script = lambda call: call.refuse(status) if status else call.hang_up()
    assert text_of(ask(front, prompt)) == "B"
    pair["A"].script = lambda call: call.stream(*frames(answer("A")))
    assert text_of(ask(front, prompt)) == ("A" if status == 503 else "B")


def test_retries_are_bounded(front, mock):
    mock.script = lambda call: call.refuse(503)
    assert ask(front, "hi").status == 503
    assert len(mock.calls) == 1 + 3


def test_places_are_bounded_and_some_are_kept_for_the_interactive_lane(serve, mock):
    front = serve(mock.url, config='[upstream]\nmax_in_flight = 4\n[batcher]\npromote_after = "1h"')
    gate, whole = threading.Event(), mock.script
    mock.script = lambda call: gate.wait(PATIENCE) and whole(call)

    def wait_for_lanes(**lanes):
        for lane, (running, waiting) in lanes.items():
            front.wait_for_metric(f'ommat_running_requests{{lane="{lane}"}}', running)
            front.wait_for_metric(f'ommat_queue_depth{{lane="{lane}"}}', waiting)

    with ThreadPoolExecutor(7) as pool:
        try:
            replies = [pool.submit(ask, front, "bulk", service_tier="flex") for _ in range(5)]
            wait_for_lanes(bulk=(3, 2))
            replies += [pool.submit(ask, front, "interactive") for _ in range(2)]
            wait_for_lanes(interactive=(1, 1))

            leaver = front.connect()
            leaver.request("POST", "/v1/chat/completions", json.dumps(question("leaves")))
            wait_for_lanes(interactive=(1, 2))
            leaver.close()
            wait_for_lanes(interactive=(1, 1), bulk=(3, 2))
            wait_for(lambda: mock.counts == {"bulk": 3, "interactive": 1})
        finally:
            gate.set()
        assert [text_of(reply.result()) for reply in replies] == ["ok"] * 7
    wait_for_lanes(interactive=(0, 0), bulk=(0, 0))
    assert mock.counts == {"bulk": 5, "interactive": 2}


def test_a_shutdown_ends_running_and_waiting_requests(serve, mock):
    front = serve(mock.url, config='[upstream]\nmax_in_flight = 1\n[server]\ndrain_timeout = "0s"')
    mock.script = lambda call: call.stream(end="open")
    with ThreadPoolExecutor(2) as pool:
        replies = [pool.submit(ask, front, "hi") for _ in range(2)]
        wait_for(lambda: mock.calls)
        front.wait_for_metric('ommat_queue_depth{lane="interactive"}', 1)
        front.stop()
        assert [reply.result().status for reply in replies] == [503, 503]
